"""Which of the faces in a photograph it is a photograph of."""

import torch
from torch import Tensor

from rgbd_face.ops.roi import box_centres, box_sizes
from rgbd_face.structures import Detections

NO_FACE, SEVERAL_FACES = -1, -2
# A face under this share of the tallest one's height is a bystander's, wherever it is.
_BYSTANDER = 0.5
# What a face counts for at the edge, and how far its gain at the centre reaches, in half-pictures.
_AT_THE_EDGE, _CENTRE = 0.3, 0.35
# A face with this share of the first one's prominence is its rival.
_RIVAL = 0.6
# The detector is seldom wrong above this score.
SURE = 0.8


def principal_faces(found: Detections, sizes: Tensor) -> Tensor:
    """The face that stands out in each picture, by its size and its nearness to the centre.

    Args:
        found: the faces in N pictures.
        sizes: (N, 2) each picture's width and height.

    Returns:
        (N,) int64 rows of `found`, or `NO_FACE`, or `SEVERAL_FACES` where none stands out.

    >>> boxes = torch.tensor([[45.0, 45, 55, 55], [0, 20, 40, 70]])
    >>> principal_faces(Detections(torch.tensor([0, 0]), boxes), torch.full((2, 2), 100)).tolist()
    [1, -1]
    """
    frame, heights = found.frame, box_sizes(found.boxes)[:, 1]
    scores = torch.ones_like(heights) if found.scores is None else found.scores

    def most(values: Tensor, least: float = 0) -> Tensor:
        return values.new_full((len(sizes),), least).scatter_reduce(0, frame, values, "amax")

    offsets = (2 * box_centres(found.boxes) / sizes[frame] - 1).norm(dim=1)
    centrality = _AT_THE_EDGE + (1 - _AT_THE_EDGE) * (-((offsets / _CENTRE) ** 2)).exp()
    prominence = heights * centrality * scores * (heights >= _BYSTANDER * most(heights)[frame])
    rows = torch.arange(len(found), device=frame.device)
    first = most(rows.where(prominence == most(prominence)[frame], NO_FACE), NO_FACE)
    is_rival = prominence >= _RIVAL * most(prominence)[frame]
    # What may be no face at all does not outrank one that surely is.
    is_rival |= (scores >= SURE) & (scores[first[frame]] < SURE)
    return first.where(most((is_rival & (rows != first[frame])).long()) == 0, SEVERAL_FACES)
