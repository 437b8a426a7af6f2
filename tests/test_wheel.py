"""The package as someone with no checkout gets it: built, installed and run elsewhere."""

import ast
import json
import os
import re
import subprocess
import sys
from importlib.metadata import Distribution, packages_distributions
from pathlib import Path

import pandas as pd
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from rgbd_face.cli.main import COMMANDS
from rgbd_face.extras import missing_extra
from tests.cli.conftest import SMALL

ROOT = Path(__file__).parents[1]
# What only an extra brings.
OPTIONAL = ("onnxscript", "pillow_heif", "pyk4a", "rosbags", "transformers")
PLUGINS = ("hydra_joblib_launcher", "hydra_submitit_launcher", "hydra_optuna_sweeper")
# Runs command lines through the installed entry point, with no Hydra plugin to be found. One
# process takes them all, since importing torch is most of a small command's time.
DRIVER = f"""
import json, pkgutil, sys
from importlib.metadata import entry_points

walk = pkgutil.walk_packages
pkgutil.walk_packages = lambda *args, **keys: (
    module for module in walk(*args, **keys) if not any(p in module.name for p in {PLUGINS})
)
main = entry_points(group="console_scripts")["rgbd-face"].load()
for line in json.loads(sys.argv[1]):
    try:
        main(line)
    except SystemExit as stop:
        print("status", stop.code or 0)
print("torch" in sys.modules, sys.modules["rgbd_face"].__file__)
"""


def succeed(*words, **keys):
    done = subprocess.run(words, capture_output=True, encoding="utf-8", **keys)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder that holds the installed wheel alone. It is built by way of the source archive."""
    folder = tmp_path_factory.mktemp("wheel")
    succeed(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT)
    (wheel,) = folder.glob("*.whl")
    alone = ("--no-deps", "--no-index", "--no-compile", "--target", folder / "site")
    succeed(sys.executable, "-m", "pip", "install", *alone, wheel)
    return folder / "site"


@pytest.fixture(scope="module")
def installed(site):
    (folder,) = site.glob("*.dist-info")
    return Distribution.at(folder)


@pytest.fixture
def run(site, tmp_path):
    """Gives what the lines printed, their errors, and whether they imported torch."""

    def run(*lines):
        environment = os.environ | {"PYTHONPATH": str(site), "PYTHONWARNDEFAULTENCODING": "1"}
        done = succeed(
            sys.executable, "-c", DRIVER, json.dumps(lines), cwd=tmp_path, env=environment
        )
        heavy, _, origin = done.stdout.splitlines()[-1].partition(" ")
        assert Path(origin).parent == site / "rgbd_face"
        # On Windows, a text file that names no encoding is not UTF-8.
        assert not re.search(rf"{re.escape(str(site))}.*EncodingWarning", done.stderr), done.stderr
        return done.stdout, done.stderr, heavy == "True"

    return run


def test_the_commands_work_outside_the_checkout(run, tmp_path):
    (tmp_path / "lab/experiment").mkdir(parents=True)
    mine = "# @package _global_\ndefaults: [kasparov, override /model: lbp, _self_]"
    (tmp_path / "lab/experiment/mine.yaml").write_text(mine)
    walks = ("subjects=2", "frames=8", "fps=5", "resolution=270", "dark_spells=false")
    no_phases = [key for key in SMALL if ".epochs=" not in key]
    output, errors, _ = run(
        ["train", "+experiment=kasparov", *SMALL, "wandb.mode=offline", "out=run"],
        ["train", "--multirun", "model=hog,pixels", *no_phases, "out=sweep"],
        ["train", *no_phases, "--config-dir", "lab", "+experiment=mine", "out=mine"],
        ["report", "runs=sweep", "out=tables"],
        ["simulate", *walks, "out=sim"],
        ["predict", "source=sim", "detector=depth", "bundle=run/bundle", "out=named"],
    )
    assert "status" not in output, errors
    folders = ("run", "sweep/0", "sweep/1", "mine")
    runs = [json.loads((tmp_path / name / "metrics.json").read_bytes()) for name in folders]
    assert [run["descriptor"] for run in runs] == ["CrossModalMapping", "Hog", "Pixels", "Lbp"]
    assert (tmp_path / "tables/comparison.html").is_file()
    assert pd.read_csv(tmp_path / "named/faces.csv")["similarity"].notna().any()


def test_help_has_examples_and_waits_for_no_heavy_import(run):
    output, _, heavy = run(*([command, "--help"] for command in COMMANDS))
    assert set(re.findall(r"^ +rgbd-face (\w+) ", output, re.MULTILINE)) == set(COMMANDS)
    assert output.count("status 0") == len(COMMANDS)
    assert not heavy


def test_a_missing_launcher_or_sweeper_is_named_with_its_install_line(run):
    sweeps = ("joblib", "slurm", "submitit_local", "optuna")
    output, errors, _ = run(*(["train", f"+sweep={name}"] for name in sweeps))
    assert output.count("status 1") == len(sweeps)
    assert re.findall(r'^error: .*\[(\w+)\]. Run: pip install "([\w-]+)', errors, re.MULTILINE) == [
        ("joblib", "hydra-joblib-launcher"),
        ("slurm", "hydra-submitit-launcher"),
        ("slurm", "hydra-submitit-launcher"),
        ("optuna", "hydra-optuna-sweeper"),
    ]


def requirements(installed, extra=""):
    every = map(Requirement, installed.requires)
    return [r for r in every if (r.marker.evaluate({"extra": extra}) if r.marker else not extra)]


def test_an_install_line_names_all_that_its_extra_brings(installed, site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    for extra in installed.metadata.get_all("Provides-Extra"):
        line = re.findall(r'"(.+?)"', str(missing_extra(extra, "It")))
        assert line == [f"{r.name}{r.specifier}" for r in requirements(installed, extra)] != []


def test_the_base_dependencies_are_what_the_package_imports(installed, site):
    imported, at_once = set(), set()
    for path in site.glob("rgbd_face/**/*.py"):
        tree = ast.parse(path.read_bytes())
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if hasattr(node, "module") else [n.name for n in node.names]
                tops = {name.partition(".")[0] for name in names}
                imported |= tops
                at_once |= tops if node in tree.body else set()
    assert not at_once & set(OPTIONAL)
    base = {canonicalize_name(r.name) for r in requirements(installed)}
    homes, used = packages_distributions(), set()
    for name in imported - {"rgbd_face", *OPTIONAL, *sys.stdlib_module_names}:
        declared = base & set(map(canonicalize_name, homes[name]))
        assert declared, f"{name} is imported, and is no dependency"
        used |= declared
    assert used == base


def test_the_wheel_holds_every_setting_and_its_licence(installed, site):
    def files(folder):
        return {path.relative_to(folder) for path in folder.rglob("*.yaml")}

    assert files(site / "rgbd_face/conf") == files(ROOT / "conf")
    assert installed.metadata["License-Expression"] == "MIT"
    assert installed.read_text("licenses/LICENSE").startswith("MIT License")
