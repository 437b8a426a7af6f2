import json

import pytest

from rgbd_face.errors import UserError
from rgbd_face.ops.cropping import Cropper
from rgbd_face.ops.depth_enhancement import MarkovRandomField
from rgbd_face.parts import describe, rebuild


def test_nested_parts_survive_json():
    original = Cropper(size=32, depth=MarkovRandomField(iterations=3))
    copy = rebuild(json.loads(json.dumps(describe(original))))
    assert (copy.size, type(copy.depth), copy.depth.iterations) == (32, MarkovRandomField, 3)


@pytest.mark.parametrize(
    "name", ["os.getcwd", "torch.nn.ReLU", "rgbd_face.parts.nn.ReLU", "rgbd_face.parts.describe"]
)
def test_only_our_own_parts_are_built(name):
    with pytest.raises(UserError, match="is not a part of rgbd_face"):
        rebuild({"class": name, "settings": {}})
