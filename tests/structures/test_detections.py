import pytest
import torch

from rgbd_face.structures import Detections


def table(frames, count=None):
    return Detections(torch.tensor(frames).long(), torch.zeros(len(frames), 4), frame_count=count)


def test_cat_counts_frames_that_have_no_face():
    joined = Detections.cat([table([0, 0], 3), table([], 2), table([1], 2)])
    assert (joined.frame.tolist(), joined.frame_count) == ([0, 0, 6], 7)


def test_cat_without_counts_takes_only_one_face_a_frame():
    assert Detections.cat([table([0, 1]), table([0])]).frame.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="frame_count"):
        Detections.cat([table([0, 2]), table([0])])


def test_merge_leaves_frames_alone():
    assert Detections.merge([table([0, 2], 3), table([1], 3)]).frame.tolist() == [0, 2, 1]
