import pytest

from rgbd_face import enroll
from tests.inference import toy


@pytest.fixture
def bundle(tmp_path):
    toy.untrained().save(tmp_path / "bundle")
    return tmp_path / "bundle"


@pytest.fixture
def known(tmp_path, bundle):
    """The keys `bundle` and `gallery`, with people 0 to 11 enrolled as p0 to p11."""
    keys = {"bundle": bundle, "gallery": tmp_path / "people.db"}
    enroll(toy.photographs(tmp_path / "photos", {n: f"p{n}" for n in range(12)}), **keys)
    return keys
