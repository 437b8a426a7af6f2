import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import yaml

from rgbd_face.errors import UserError
from rgbd_face.files.out_folder import resume_hint


@pytest.fixture
def with_job(cli, monkeypatch):
    """Run `train`'s command line with `job(config, out)` in place of the training."""

    def run(job, *words):
        monkeypatch.setattr("rgbd_face.cli.train.run", job)
        return cli("train", *words)

    return run


def swallow_sigterm():
    with pytest.raises(SystemExit):
        signal.raise_signal(signal.SIGTERM)


@pytest.mark.parametrize("sweep", [[], ["-m", "seed=0,1"], ["+sweep=optuna", "seed=0,1"]])
@pytest.mark.parametrize("stop", [sys.exit, lambda: signal.raise_signal(signal.SIGTERM)])
def test_a_terminated_job_is_no_success_and_ends_its_sweep(with_job, stop, sweep):
    jobs, before = [], signal.getsignal(signal.SIGTERM)
    status, _ = with_job(lambda *_: jobs.append(1) or stop(), *sweep)
    assert (status, len(jobs), signal.getsignal(signal.SIGTERM)) == (143, 1, before)


def test_a_sigterm_that_a_library_swallows_still_counts(with_job):
    assert with_job(lambda *_: swallow_sigterm())[0] == 143


def test_a_search_outlives_failed_trials_unless_all_fail(with_job, tmp_path):
    def trial(config, out):
        if out.name in failing:
            raise UserError("too large")
        return float(out.name)

    keys = ("+sweep=optuna", "crop.scale=interval(0.5,1)", "hydra.sweeper.n_trials=3")
    failing = "02"
    assert with_job(trial, *keys, "out=some")[0] == 0
    best = yaml.safe_load((tmp_path / "some/optimization_results.yaml").read_bytes())
    assert best["best_value"] == 1
    failing = "012"
    status, output = with_job(trial, *keys, "out=all")
    assert (status, "too large" in output, "Every trial failed" in output) == (1, True, True)


def test_a_job_is_resumed_by_its_sweeps_folder(with_job):
    hints = []
    for keys in (["-m", "seed=0,1", "out=my sweep"], ["out=run"]):
        with_job(lambda _, out: hints.append(resume_hint(out)), *keys)
    assert all('add "out=my sweep" to' in hint for hint in hints[:2])
    assert f"{os.sep}run to" in hints[2]


def test_a_sweep_that_is_refused_its_folder_leaves_the_earlier_ones_record(cli, tmp_path):
    keys = ("-m", "model=pixels", "simulation.subjects=3", "simulation.frames=2", "out=sweep")
    keys += ("schedule.most_copies=0", "wandb.mode=disabled")
    assert cli("train", *keys, "seed=0")[0] == 0
    record = (tmp_path / "sweep/multirun.yaml").read_bytes()
    assert "overwrite=true" in cli("train", *keys, "seed=1")[1]
    assert (tmp_path / "sweep/multirun.yaml").read_bytes() == record


def test_a_reader_that_leaves_early_gets_no_traceback():
    gallery = Path(__file__).parents[1] / "formats/v2/rise/people.db"
    program = "from rgbd_face.cli.main import main; main()"
    reader, writer = os.pipe()
    os.close(reader)
    with TemporaryDirectory() as folder:
        words = [
            sys.executable,
            "-c",
            program,
            "gallery",
            f"gallery={shutil.copy(gallery, folder)}",
        ]
        done = subprocess.run(words, stdout=writer, stderr=subprocess.PIPE, cwd=folder)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")
