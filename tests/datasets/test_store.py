import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pandas as pd
import pytest
import torch

from rgbd_face.datasets.face_set import StoredFaceSet, open_faces
from rgbd_face.datasets.store import FaceStore, write_crops
from rgbd_face.errors import UserError
from rgbd_face.files.cache import Entry, erase_cached_faces
from rgbd_face.structures import Faces

COUNT = 500


@pytest.fixture
def whole():
    depth = torch.rand(COUNT, 1, 8, 8).index_fill(0, torch.arange(400, COUNT), 0)
    labels = pd.DataFrame({"subject": [f"p{n}" for n in range(COUNT)]})
    labels["depth"] = ["file"] * 400 + [""] * 100
    return Faces(torch.randint(256, (COUNT, 3, 8, 8), dtype=torch.uint8), depth, labels=labels)


@pytest.fixture
def stored(whole, tmp_path, monkeypatch):
    monkeypatch.setenv("RGBD_FACE_CACHE", str(tmp_path))
    batches = [(range(400, COUNT), replace(whole[400:], depth=None))]
    batches += [(rows.tolist(), whole[rows]) for rows in torch.randperm(400).split(64)]
    entry = Entry("crops", 1, lambda folder: write_crops(folder, batches), whole.labels["subject"])
    return FaceStore.on_disk(entry, whole.labels, "1")


@pytest.mark.parametrize(
    "rows",
    [
        slice(None),
        slice(390, 900, 3),
        [7, 8, 9, 3, 3, -1],
        [],
        5,
        torch.tensor([499, 0, 1]),
        torch.arange(COUNT) % 7 == 0,
    ],
)
def test_a_store_reads_like_faces_in_memory(whole, stored, rows):
    for store in (stored, FaceStore.of(whole)):
        for faces in (store[rows], store.subset(rows)[:]):
            torch.testing.assert_close(faces.tensors(), whole[rows].tensors(), rtol=0, atol=0)
            assert faces.labels.equals(whole[rows].labels)
        assert (len(store), store.size, store.modalities) == (COUNT, 8, ("rgb", "depth"))
        assert [int(store.have(name).sum()) for name in ("rgb", "depth", "ir")] == [500, 400, 0]
        with pytest.raises(IndexError):
            store[[COUNT]]


def test_a_pickled_store_is_small_and_threads_share_it(whole, stored):
    packed = pickle.dumps(stored)
    assert len(packed) < 1000
    store, batches = pickle.loads(packed), torch.randint(COUNT, (40, 50))
    with ThreadPoolExecutor(4) as pool:
        read = Faces.cat(list(pool.map(lambda rows: store.read(rows, ["rgb"]), batches)))
    assert read.depth is None
    assert torch.equal(read.rgb, whole.rgb[batches.flatten()])


def test_a_run_whose_faces_are_forgotten_says_so(stored):
    assert erase_cached_faces("p3") == 1
    with pytest.raises(UserError, match="erased from the cache"):
        stored[0]


def test_a_data_sets_own_load_is_used(whole, stored):
    class Plain:
        def load(self, cropper, device):
            return whole[:3]

    class Trimmed(StoredFaceSet):
        def open(self, cropper, device):
            return stored

        def load(self, cropper, device):
            return super().load(cropper, device)[:4]

    assert [len(open_faces(data, None, "cpu")) for data in (Plain(), Trimmed())] == [3, 4]
