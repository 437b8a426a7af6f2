import numpy as np
import pytest

from rgbd_face.errors import UserError
from scripts.convert_ict_facekit import convert


def write_obj(path, millimetres, polygons=()):
    """In ICT-FaceKit's layout: centimetres, with other parts before and after the eyeballs."""
    vertices = np.insert(millimetres, [11248] * 10203 + [14388] * 2128, 7, axis=0) / 10
    lines = [f"v {x:.6f} {y:.6f} {z:.6f}" for x, y, z in vertices.tolist()] + ["vt 0.5 0.5"]
    lines += ["f " + " ".join(f"{corner + 1}/1" for corner in polygon) for polygon in polygons]
    path.write_text("\n".join(lines))


def test_a_download_converts_to_the_known_model_file(shared, tmp_path):
    known = np.load(shared / "data/ict-facekit/head.npz")
    mean, triangles, folder = known["mean"], known["triangles"], tmp_path / "FaceXModel"
    folder.mkdir()
    numbers = np.where(triangles < 11248, triangles, triangles + 10203).tolist()
    quad, tooth = [*numbers[0], numbers[1][2]], [17039, 17040, 17041]
    write_obj(folder / "generic_neutral_mesh.obj", mean, [quad, tooth, *numbers[2:]])
    write_obj(folder / "identity000.obj", mean + known["identity"][0])
    write_obj(folder / "PupilDilate_L.obj", mean + known["expression"][0])

    convert(tmp_path, tmp_path / "head.npz")

    made = np.load(tmp_path / "head.npz")
    assert set(made) == set(known)
    assert made["expression_names"].tolist() == ["PupilDilate_L"]
    for name in ("mean", "triangles", "landmarks"):
        np.testing.assert_allclose(made[name], known[name], atol=1e-3)
    for name in ("identity", "expression"):
        np.testing.assert_allclose(made[name], known[name][:1], atol=1e-3)
    with pytest.raises(UserError, match="already exists"):
        convert(tmp_path, tmp_path / "head.npz")


def test_a_wrong_or_incomplete_download_is_explained(tmp_path):
    with pytest.raises(UserError, match=r"lacks generic_neutral_mesh\.obj"):
        convert(tmp_path, tmp_path / "head.npz")
    for name in ("generic_neutral_mesh", "identity000"):
        (tmp_path / f"{name}.obj").write_text("v 0 0 0\n")
    with pytest.raises(UserError, match="has 1 vertices"):
        convert(tmp_path, tmp_path / "head.npz")
