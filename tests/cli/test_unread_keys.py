"""A key that nothing would read is refused before any work, and one that something reads is not."""

import importlib

import pytest

GLOBAL = "# @package _global_\n"
OWN = "train data=manifest data.path=faces.csv"


@pytest.fixture
def attempt(cli, shared, monkeypatch):
    """How many jobs would run, and what was printed."""
    monkeypatch.setenv("RGBD_FACE_WEIGHTS", str(shared / "weights"))

    def run(line):
        words, jobs = line.split(), []
        module = importlib.import_module(f"rgbd_face.cli.{words[0]}")
        monkeypatch.setattr(module, "run", lambda *_: jobs.append(1))
        status, output = cli(*words)
        assert (status == 0) == bool(jobs), output
        return len(jobs), output

    return run


@pytest.mark.parametrize(
    "line",
    [
        "train +epochs=1",
        "train ++epochs=1",
        "train +body=detr",
        "train +optimizer.lr=0.1",
        "train model=lbp finetune.epochs=50",
        "train model=lbp +embedder=dlib",
        "train model=lbp trainer.precision=bf16-mixed",
        "train model=lbp processes=2",
        "train model=lbp schedule.finetune_share=0.5",
        "train model=vanand learn.epochs=3",
        "train model=vanand classifier=nearest classify.epochs=3",
        "train model=embedder embedder=dlib crop.size=32",
        "train model=rise pretraining.path=EURECOM",
        "train pretrain.skip=true pretraining.path=EURECOM",
        "train +experiment=kasparov data.depth_scale=1",
        "train model=lbp schedule.most_copies=0 augment.yaw=10",
        "train part.value=tune",
        f"{OWN} model=lbp simulation.subjects=4",
        f"{OWN} simulation.photos=portraits",
        "train -m model=lbp,hog seed=range(1000) finetune.epochs=1,2",
        "train +sweep=optuna model=lbp classify.learning_rate=interval(0.1,1)",
        "evaluate bundle=run model=rise",
        "evaluate bundle=run embedder=dlib",
        "embed trusted=[lab]",
        "predict source=a.mkv +threshold=0.9",
        "predict source=a.mkv body=detr",
        "predict source=a.mkv blur=scene",
        "predict source=a.mkv false_alarm=0.01",
        "predict source=a.mkv live.fps=15",
        "inspect source=a.mkv +color.focal=500",
        "enroll source=faces.csv track=2",
        "forget overwrite=true",
        "evaluate_detection boxes=a.csv detector=face",
        "simulate +people=3",
        "report +metric=eer",
    ],
)
def test_the_last_key_is_refused(attempt, tmp_path, line):
    jobs, output = attempt(line)
    key = line.split()[-1].lstrip("+").partition("=")[0]
    assert (jobs, len(output.splitlines())) == (0, 1)
    assert output.startswith(f"error: Nothing reads {key}: ")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("line", "jobs"),
    [
        ("train finetune.epochs=50 +trainer.log_every_n_steps=5 crop.size=32", 1),
        ("train model=lbp pretrain.skip=true protocol@beside=frame_split", 1),
        (f"{OWN} simulation.subjects=4", 1),  # For pretraining.
        ("train +lr=0.1 finetune.learning_rate=${lr}", 1),
        ("train +tag=a out=runs/${tag}", 1),
        ("train +experiment=vanand_controls seed=0 model=lbp,vanand finetune.epochs=50", 2),
        ("predict source=a.mkv detector=karpov body=detr video=true blur=scene", 1),
        ("predict -m source=a.mkv detector=face,karpov body=detr", 2),
    ],
)
def test_a_key_that_some_job_reads_is_taken(attempt, line, jobs):
    assert attempt(line)[0] == jobs


@pytest.mark.parametrize(
    ("text", "refused"),
    [
        ("epochs: 3", "epochs"),
        ("defaults: [override /model: lbp]\nfinetune: {epochs: 50}", "finetune.epochs"),
        ("defaults: [base, _self_]", "rate"),
        ("defaults: [base, _self_]\nfinetune: {learning_rate: '${rate}'}", None),
        ("defaults: [override /model: lbp]\nfinetune: {epochs: 4}\ncrop: {scale: 1.2}", None),
    ],
)
def test_a_users_own_experiment_is_held_to_the_same(attempt, tmp_path, text, refused):
    (folder := tmp_path / "lab/experiment").mkdir(parents=True)
    (folder / "mine.yaml").write_text(GLOBAL + text)
    (folder / "base.yaml").write_text(GLOBAL + "rate: 0.1")
    jobs, output = attempt("train --config-dir lab +experiment=mine")
    assert f"Nothing reads {refused}:" in output if refused else jobs == 1


def test_a_stray_key_of_a_users_own_class_is_named(cli, tmp_path, monkeypatch):
    (tmp_path / "plain_set.py").write_text("class Set:\n    def __init__(self, path): ...")
    monkeypatch.syspath_prepend(tmp_path)
    status, output = cli("train", "data=manifest", "data.path=x", "data._target_=plain_set.Set")
    assert (status, "data.depth_scale=1000 is not allowed. Set takes path." in output) == (1, True)
