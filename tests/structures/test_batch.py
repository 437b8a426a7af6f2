import pandas as pd
import pytest
import torch

from rgbd_face.structures import Faces


def test_tensors_and_labels_stay_in_step(device):
    labels = pd.DataFrame({"subject": list("abc")})
    faces = Faces(ir=torch.arange(3.0).view(3, 1, 1, 1), labels=labels).to(device)
    joined = Faces.cat([faces[2], faces[:0], faces[faces.ir.flatten() < 2]])
    assert joined.ir.flatten().tolist() == [2, 0, 1]
    assert joined.labels["subject"].tolist() == ["c", "a", "b"]


def test_fields_of_different_lengths_are_refused():
    with pytest.raises(ValueError, match="differ in length"):
        Faces(ir=torch.zeros(2, 1, 1, 1), depth=torch.zeros(3, 1, 1, 1))
