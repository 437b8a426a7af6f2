"""Pictures, and .npy, .npz and .mat files."""

import io
import struct

import numpy as np
import pillow_heif
import pytest
import scipy.io
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from rgbd_face.errors import UserError
from rgbd_face.files.images import read_map, read_rgb
from rgbd_face.simulation.archives import read_arrays
from tests.fuzzing.damage import damaged, examples, folder_of, or_refused

DEPTH = np.arange(1000, 1048, dtype=np.uint16).reshape(6, 8)
COLOR = np.arange(144, dtype=np.uint8).reshape(6, 8, 3)


def saved(name, values, **options):
    file = io.BytesIO()
    if name.endswith(".npy"):
        np.save(file, values)
    elif name.endswith(".npz"):
        np.savez_compressed(file, depth=values)
    elif name.endswith(".heif"):
        pillow_heif.from_pillow(Image.fromarray(values)).save(file)
    elif name.endswith(".mat"):
        scipy.io.savemat(file, {"note": "mm", "depth": values, "fps": 30}, **options)
    else:
        Image.fromarray(values).save(file, name.partition(".")[2], **options)
    return file.getvalue()


SAMPLES = {
    **{name: saved(name, DEPTH) for name in ("d.npy", "d.mat", "d.png", "d.tiff", "d.ppm")},
    **{name: saved(name, COLOR) for name in ("c.png", "c.jpeg", "c.bmp", "c.webp")},
    **{name: saved(name, COLOR) for name in ("c.avif", "c.heif")},
    "d.npz": saved(".npz", DEPTH),
    "unended.jpeg": saved(".jpeg", COLOR)[:-2],
    "packed.mat": saved(".mat", DEPTH, do_compression=True),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", SAMPLES)
@examples(40)
@given(data=st.data())
def test_a_damaged_file_is_read_or_refused(name, data):
    with folder_of({name: data.draw(damaged(SAMPLES[name]))}) as folder:
        with or_refused(name):
            values = read_map(folder / name)
            assert (values.ndim, len(values)) == (3, 1)
            assert (values.isfinite() & (values >= 0)).all()
        with or_refused(name):
            rgb = read_rgb(folder / name)
            assert (rgb.ndim, len(rgb), rgb.dtype) == (3, 3, torch.uint8)


@examples(40)
@given(data=st.data())
def test_a_damaged_archive_is_read_or_refused(data):
    file = io.BytesIO()
    np.savez_compressed(file, mean=DEPTH)
    with folder_of({"a.npz": data.draw(damaged(file.getvalue()))}) as folder, or_refused("a.npz"):
        assert np.array_equal(read_arrays(folder / "a.npz", "", ["mean"])["mean"], DEPTH)


def test_every_type_code_in_a_mat_file_is_read_or_refused():
    """SciPy's reader crashes the process on some of these."""
    tag = struct.pack("<II", 4, DEPTH.nbytes)
    codes = [*range(20), 255, 65535]
    files = {
        f"{n}.mat": SAMPLES["d.mat"].replace(tag, struct.pack("<I", n) + tag[4:]) for n in codes
    }
    with folder_of(files) as folder:
        for code in codes:
            if code in (3, 4):  # int16 and uint16
                assert np.array_equal(read_map(folder / f"{code}.mat")[0], DEPTH)
            else:
                with pytest.raises(UserError, match="its array 'depth' is damaged"):
                    read_map(folder / f"{code}.mat")


@examples(100)
@given(
    values=arrays(
        st.sampled_from(["<u2", ">u2", "i2", "i4", "u4", "i8", "<f4", ">f4", "f8"]),
        array_shapes(min_dims=2, max_dims=2, min_side=2),
    ),
    order=st.sampled_from("CF"),
    form=st.sampled_from([("a.npy", {}), ("a.mat", {}), ("a.mat", {"do_compression": True})]),
)
def test_an_array_reads_as_it_was_saved(values, order, form):
    name, options = form
    with folder_of({name: saved(name, values.copy(order), **options)}) as folder:
        found = read_map(folder / name)
    expected = torch.tensor(values.tolist(), dtype=torch.float64).float()
    assert torch.equal(found[0], expected.where(expected.isfinite() & (expected > 0), 0))
