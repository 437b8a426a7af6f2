# Arguments of each phase's Lightning Trainer; null is the usual. Add others as +trainer.KEY=.
precision: null  # bf16-mixed for networks where the hardware has it, else 32-true
devices: null  # a number, as processes= is, or a list of GPUs
accelerator: null  # device= chooses it
max_epochs: null  # in place of every phase's own epochs
min_epochs: null
max_steps: null
max_time: null
accumulate_grad_batches: null
gradient_clip_val: null
limit_train_batches: null
limit_val_batches: null
check_val_every_n_epoch: null
enable_progress_bar: null
profiler: null
callbacks: {}  # by any names, each with a _target_
