"""Running a detector over frames in memory, and scoring it."""

import torch

from rgbd_face.metrics.detection import match_boxes
from rgbd_face.structures import Detections


def detect(detector, frames, batch_size=8, device="cpu"):
    detector.to(device).reset()
    found = [detector(batch.to(device)) for batch in frames.batches(batch_size)]
    return Detections.cat(found).to("cpu")


def table_boxes(table, columns=("x1", "y1", "x2", "y2")):
    boxes = torch.tensor(table[list(columns)].to_numpy("float32"))
    return Detections(torch.tensor(table["frame"].to_numpy()), boxes, scores=torch.ones(len(table)))


def outcomes(found, truth):
    """The true row that each box found, and `truth` with whether each face was `found`."""
    outcome = match_boxes(
        found, table_boxes(truth), torch.tensor(truth.visible.to_numpy() == 0), 0.5
    )
    return outcome, truth.assign(found=truth.index.isin(outcome.tolist()))


def assert_same(ours, theirs, atol=0.0):
    assert len(ours) > 0
    torch.testing.assert_close(ours.tensors(), theirs.tensors(), atol=atol, rtol=0)
