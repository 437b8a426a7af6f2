import pandas as pd
from wandb.proto.wandb_internal_pb2 import Record

from tests.inference import toy


def records(folder):
    """An offline run's log: 32 KiB blocks of pieces, each with a 7-byte header."""
    (file,) = folder.glob("wandb/offline-run-*/*.wandb")
    data, position, pending = file.read_bytes(), 7, b""
    while position + 7 <= len(data):
        if (left := 32768 - position % 32768) < 7:
            position += left
            continue
        size, kind = int.from_bytes(data[position + 4 : position + 6], "little"), data[position + 6]
        pending += data[position + 7 : position + 7 + size]
        position += 7 + size
        if kind in (1, 4):  # A whole record, or the last piece of one.
            yield Record.FromString(pending)
            pending = b""


def test_a_sweep_gives_a_finished_offline_run_for_each_job(cli, small, tmp_path):
    keys = [key for key in small if not key.startswith("wandb")]
    status, output = cli("train", "-m", *keys, "model=vanand,rise", "seed=0,1", "out=sweep")
    assert status == 0, output
    runs = []
    for job in "0123":
        log = list(records(tmp_path / "sweep" / job))
        runs.append(next(record.run for record in log if record.HasField("run")))
        assert [record.exit.exit_code for record in log if record.HasField("exit")] == [0]
        text = str(log)
        assert all(key in text for key in ("rank1", "cmc/cross_session", "intervals"))
        assert ("classify/val_loss" in text) == (job in "01")
    assert len({run.run_id for run in runs}) == 4
    assert len({run.run_group for run in runs} - {""}) == 1
    assert all("simulated" in run.tags for run in runs)


def test_a_default_runs_wandb_folder_holds_no_name_path_or_picture(cli, small, tmp_path):
    names = {number: f"SecretName{number}" for number in range(4)}
    manifest = toy.photographs(tmp_path / "Private Study", names)
    toy.photographs(manifest.parent / "later", {n + 10: name for n, name in names.items()})
    rows, later = toy.table(manifest), toy.table(manifest.parent / "later/manifest.csv")
    later["rgb"] = "later/" + later["rgb"]
    pd.concat([rows.assign(role="gallery"), later.assign(role="probe")]).to_csv(
        manifest, index=False
    )
    keys = [key for key in small if not key.startswith("wandb")]
    keys += ["data=manifest", f"data.path={manifest}", "protocol=given", "breakdown=[subject]"]
    keys += ["model=pixels", f"+notes.folders=['{manifest.parent}']"]
    keys += ["out=${notes.folders[0]}/run"]
    status, output = cli("train", *keys)
    assert (status, "SecretName" in output) == (0, True), output
    assert "rank1" in str(list(records(manifest.parent / "run")))
    words = [b"SecretName", b"Private Study", tmp_path.name.encode(), b"\x89PNG", b"JFIF", b"<svg"]
    files = [path for path in (manifest.parent / "run/wandb").rglob("*") if path.is_file()]
    assert [(f.name, word) for f in files for word in words if word in f.read_bytes()] == []


def test_online_with_no_key_is_an_error_and_not_a_prompt(cli, small, tmp_path, monkeypatch):
    monkeypatch.delenv("WANDB_API_KEY", raising=False)
    monkeypatch.setenv("NETRC", str(tmp_path / "no-netrc"))
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")
    status, output = cli("train", *small, "model=pixels", "wandb.mode=online")
    assert (status, "Run `wandb login` first" in output) == (1, True)
