import hashlib

import pytest

from rgbd_face.errors import UserError
from rgbd_face.files.weights import Weights


@pytest.fixture
def published(tmp_path, monkeypatch):
    """Weights whose publisher is a file here. The cache and the user's folder are empty."""
    (tmp_path / "own").mkdir()
    monkeypatch.setenv("RGBD_FACE_WEIGHTS", str(tmp_path / "own"))
    monkeypatch.setenv("RGBD_FACE_CACHE", str(tmp_path / "cache"))
    (tmp_path / "remote").write_bytes(b"net")
    return Weights("net.onnx", (tmp_path / "remote").as_uri(), hashlib.sha256(b"net").hexdigest())


def test_a_file_is_downloaded_once(published, tmp_path):
    path = published.path()
    (tmp_path / "remote").unlink()
    assert published.path() == path
    assert path.read_bytes() == b"net"


def test_the_users_folder_comes_first_and_is_checked_too(published, tmp_path):
    own = tmp_path / "own/net.onnx"
    own.write_bytes(b"net")
    assert published.path() == own
    own.write_bytes(b"another")
    with pytest.raises(UserError, match=r"own/net\.onnx is damaged or another model"):
        published.path()


@pytest.mark.parametrize("fault", ["changed", "absent"])
def test_a_failed_download_names_file_source_and_folder_and_keeps_nothing(
    published, tmp_path, fault
):
    (tmp_path / "remote").write_bytes(b"another")
    if fault == "absent":
        (tmp_path / "remote").unlink()
    with pytest.raises(UserError, match=r"net\.onnx.*remote.*RGBD_FACE_WEIGHTS.*own"):
        published.path()
    assert not list((tmp_path / "cache/weights").iterdir())
