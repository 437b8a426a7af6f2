import json
import re
from pathlib import Path

import pytest

import rgbd_face
from rgbd_face.errors import UserError
from rgbd_face.ops.cropping import Cropper
from rgbd_face.ops.depth_enhancement import MarkovRandomField
from rgbd_face.parts import describe, rebuild


def test_nested_parts_survive_json():
    original = Cropper(size=32, depth=MarkovRandomField(iterations=3))
    copy = rebuild(json.loads(json.dumps(describe(original))))
    assert (copy.size, type(copy.depth), copy.depth.iterations) == (32, MarkovRandomField, 3)


@pytest.mark.parametrize(
    "name", ["os:getcwd", "torch.nn:ReLU", "rgbd_face.parts:nn.ReLU", "describe", "UserError"]
)
def test_only_our_own_parts_are_built(name):
    with pytest.raises(UserError, match="is not a part of rgbd_face"):
        rebuild({"class": name, "settings": {}})


def test_no_two_modules_that_a_bundle_can_hold_share_a_name():
    package = Path(rgbd_face.__file__).parent
    files = [file for name in ("recognition", "ops") for file in (package / name).rglob("*.py")]
    names = [
        n for f in files for n in re.findall(r"^class ([A-Z]\w+)\(", f.read_text("utf-8"), re.M)
    ]
    assert len(set(names)) == len(names)
    assert describe(Cropper())["class"] == "Cropper"
