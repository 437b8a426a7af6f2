import shutil

from wandb.proto.wandb_internal_pb2 import Record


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
        assert all(key in text for key in ("rank1", "cmc/cross_session", "results"))
        assert ("classify/val_loss" in text) == (job in "01")
    assert len({run.run_id for run in runs}) == 4
    assert len({run.run_group for run in runs} - {""}) == 1
    assert all("simulated" in run.tags for run in runs)


def test_wandb_gets_no_name_path_or_picture(train, shared, tmp_path):
    shutil.copytree(shared / "data/ir-depth-faces", tmp_path / "Private Study")
    manifest = tmp_path / "Private Study/faces.csv"
    text = (manifest.parent / "manifest.csv").read_text()
    manifest.parent.chmod(0o700)
    manifest.write_text(text.replace("\ns01,", "\nSecretName,"))
    keys = ("data=manifest", f"data.path={manifest}", "protocol=frame_split", "breakdown=[subject]")
    assert "SecretName" in train(*keys, "wandb.mode=offline")["output"]
    log = list(records(tmp_path / "run"))
    for entry in [entry for record in log for entry in record.artifact.manifest.contents]:
        entry.ClearField("local_path")  # Where the table waits on disk. It is not sent.
    log = str(log)
    assert "rank1" in log
    assert str(tmp_path) not in log
    for file in filter(lambda path: path.is_file(), (tmp_path / "run/wandb").rglob("*")):
        content = file.read_bytes()
        assert not any(word in content for word in (b"SecretName", b"Private Study", b"\x89PNG"))


def test_online_with_no_key_is_an_error_and_not_a_prompt(cli, small, tmp_path, monkeypatch):
    monkeypatch.delenv("WANDB_API_KEY", raising=False)
    monkeypatch.setenv("NETRC", str(tmp_path / "no-netrc"))
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")
    status, output = cli("train", *small, "model=pixels", "wandb.mode=online")
    assert (status, "Run `wandb login` first" in output) == (1, True)
