"""Mistakes in how a command line or a user's own configuration is written."""

import importlib
import sys

import pytest

from rgbd_face.cli.main import COMMANDS

GLOBAL = "# @package _global_\n"


def refusal(cli, *words):
    status, output = cli(*words)
    assert status == 1, output
    assert output.startswith("error: ")
    assert len(output.splitlines()) <= 2, output
    return output


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trian", "there is no command 'trian'"),
        ("train --model rise", "there is no flag --model"),
        ("train --config-dir", "--config-dir needs a value"),
        ("train --config-dir nowhere", "nowhere' not found"),
        ("predict walk.mkv", "'walk.mkv' is not key=value"),
        ("train out=", "out= is not a folder"),
        ("train experiment=kasparov", "as in +experiment="),
        ("train epochs=3", "Did you mean pretrain.epochs or finetune.epochs or classify.epochs"),
        ("predict sorce=walk.mkv", "Did you mean source?"),
        ("train data.path=faces.csv", "only with data=eurecom or folder or iiitd or kasparov"),
        ("train embedder=dlib", "not with the options that are chosen"),
        ("train model=rise,lbp", "Add --multirun"),
        ("train data=null", "must be a string"),
        ("train crop=32", "such as crop.size="),
        ("simulate simulation=true", "such as simulation.head_model="),
        ("train published=90", "published takes source"),
        ("train seed=abc", "seed=abc is not allowed"),
        ("train data.sensor=bad", "error: data.sensor=bad is not allowed"),
        ("train +model=rise", "with no plus"),
        ("train -m crop.scale=interval(0.8,1.3)", "Add +sweep=optuna"),
        ("train model=lbp descriptor.modalities=rgb", "as in descriptor.modalities=[rgb]"),
    ],
)
def test_a_mistyped_line_gets_its_remedy(cli, tmp_path, line, message):
    assert message in refusal(cli, *line.split())
    assert not any(path.is_file() for path in tmp_path.rglob("*"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 3", "must start with the line `# @package _global_`"),
        (GLOBAL + "breakdown: [pose\nseed: 3", 'mine.yaml", line 2'),
        (GLOBAL + "defaults: [/model: rise]", "override model: rise"),
        (GLOBAL + "descriptor: {_target_: lba.Mine}", "No module named 'lba'"),
        (GLOBAL + "crop: {sise: 3}", "crop.sise=3 is not allowed"),
    ],
    ids=["header", "yaml", "override", "target", "key"],
)
def test_a_faulty_experiment_of_ones_own_gets_its_remedy(cli, small, tmp_path, text, message):
    (tmp_path / "lab/experiment").mkdir(parents=True)
    (tmp_path / "lab/experiment/mine.yaml").write_text(text)
    assert message in refusal(cli, "train", *small, "--config-dir", "lab", "+experiment=mine")


@pytest.mark.parametrize(
    "command", sorted(set(COMMANDS) - {"train", "evaluate", "embed", "simulate"})
)
def test_a_command_given_nothing_names_a_key_that_it_needs(cli, command):
    keys = ["detector=depth"] if command in ("prepare", "enroll", "predict") else []
    output = refusal(cli, command, *keys)
    assert any(key in output for key in ("source", "bundle", "gallery", "runs"))


def test_out_may_not_be_a_file(cli, tmp_path):
    (tmp_path / "run.json").touch()
    assert "out=run.json is not a folder" in refusal(cli, "train", "out=run.json")


@pytest.mark.parametrize(
    ("extra", "module", "line"),
    [
        ("export", "onnxscript", "export bundle=run"),
        ("detr", "transformers", "predict source=. detector=karpov body=detr"),
    ],
)
def test_a_missing_extra_is_named(cli, monkeypatch, extra, module, line):
    importlib.import_module(f"rgbd_face.cli.{line.split()[0]}")  # Lightning looks for both.
    monkeypatch.setitem(sys.modules, module, None)
    assert f"needs the extra [{extra}]. Run: pip install" in refusal(cli, *line.split())


def test_a_bug_keeps_its_traceback(cli, monkeypatch):
    monkeypatch.setattr("rgbd_face.cli.forget.run", lambda *_: int("bug"))
    with pytest.raises(ValueError, match="bug"):
        cli("forget")


def test_a_primary_config_of_ones_own_runs_the_command(cli, small, tmp_path):
    (tmp_path / "mine.yaml").write_text("defaults: [train, override model: pixels, _self_]")
    status, output = cli("train", "-cd", ".", "-cn", "mine", *small, "out=run")
    assert status == 0, output
    assert '"Pixels"' in (tmp_path / "run/metrics.json").read_text(encoding="utf-8")
