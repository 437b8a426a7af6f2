"""Every picture descriptor, built from its own configuration."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf
from skimage.feature import hog, local_binary_pattern
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from rgbd_face.bundle import Bundle
from rgbd_face.cli.building import build
from rgbd_face.errors import UserError
from rgbd_face.ops.cropping import Cropper
from rgbd_face.parts import describe
from rgbd_face.recognition.base import Labelled
from rgbd_face.recognition.forest import RandomForest
from rgbd_face.recognition.nearest import NearestNeighbour
from rgbd_face.recognition.recognizer import Recognizer
from rgbd_face.recognition.sparse import SparseRepresentation
from rgbd_face.structures import Faces

CONF = Path(__file__).resolve().parents[2] / "conf"
LENGTHS = {
    "pixels": 4096,
    "lbp": 3776,
    "tplbp": 4096,
    "fplbp": 560,
    "hog": 1764,
    "phog": 680,
    "gabor": 2560,
    "sift": 3200,
}
NAMES = [*LENGTHS, "pca3d"]
ALL = ["rgb", "depth", "ir"]


def descriptor(name, **settings):
    config = OmegaConf.merge(OmegaConf.load(CONF / "descriptor" / f"{name}.yaml"), settings)
    return build(OmegaConf.create({"descriptor": config}), "descriptor")


def random_faces(count=6, size=64):
    generator = torch.Generator().manual_seed(0)
    noise = torch.rand(count, 6, size, size, generator=generator)
    measured = noise[:, 5:] > 0.1
    return Faces(
        rgb=(noise[:, :3] * 255).byte(),
        depth=(0.95 + 0.1 * noise[:, 3:4]) * measured,
        ir=(0.5 + noise[:, 4:5]) * measured,
    )


def grey(faces):
    return np.einsum("nchw,c->nhw", faces.rgb.numpy(), [0.299, 0.587, 0.114]) / 255


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


@pytest.mark.parametrize("name", [*NAMES, "sparse"])
def test_each_model_takes_modalities_and_has_pythons_defaults(name):
    with initialize_config_dir(str(CONF), version_base="1.3"):
        config = compose("train", [f"model={name}", "descriptor.modalities=[ir]"])
    part, classifier = build(config, "descriptor"), build(config, "classifier")
    assert describe(part) == describe(type(descriptor(name.replace("sparse", "pixels")))(["ir"]))
    nearest = NearestNeighbour("chi_square" if part.norm == 1 else "cosine")
    assert describe(classifier) == describe(SparseRepresentation() if name == "sparse" else nearest)


@pytest.mark.parametrize("name", LENGTHS)
def test_no_tensor_is_left_on_the_cpu(name):
    features = descriptor(name, modalities=ALL)(random_faces(2).to("meta"))
    assert (features.device.type, features.shape) == ("meta", (2, 3 * LENGTHS[name]))


@pytest.mark.parametrize("size", [50, 64])
@pytest.mark.parametrize("name", NAMES)
def test_a_batch_equals_a_loop_and_may_be_empty(name, size, device):
    part, faces = descriptor(name, modalities=ALL).to(device), random_faces(3, size)
    part.fit(faces)
    faces = faces.to(device)
    together = part(faces)
    assert (together.dtype, together.device.type) == (torch.float32, device.type)
    torch.testing.assert_close(torch.cat([part(one) for one in faces.batches(1)]), together)
    assert part(faces[:0]).shape == (0, together.shape[1])


@pytest.mark.parametrize("name", LENGTHS)
def test_modalities_are_joined_in_order_with_equal_weight(name):
    part, faces = descriptor(name, modalities=ALL), random_faces(2)
    joined = part(faces).view(2, 3, LENGTHS[name])
    torch.testing.assert_close(joined.abs().pow(part.norm).sum(2), torch.full((2, 3), 1 / 3))
    alone = descriptor(name, modalities=["depth"])(Faces(depth=faces.depth))
    torch.testing.assert_close(joined[:, 1] * 3 ** (1 / part.norm), alone)


@pytest.mark.parametrize("modality", ["depth", "ir"])
@pytest.mark.parametrize("name", LENGTHS)
def test_holes_are_not_measurements(name, modality):
    """Holes move a face far less than the same pixels would as the faintest of readings."""
    y, x = torch.meshgrid(*[torch.linspace(-1, 1, 64)] * 2, indexing="ij")
    whole = 1 + 0.03 * ((3 * x + y).sin() + (4 * y * x + 2 * y).cos())
    holes = torch.zeros(64, 64, dtype=torch.bool)
    holes[5::11, 3::13] = holes[30:33, 20:24] = True
    crops = torch.stack([whole, whole * ~holes, whole.masked_fill(holes, 1e-3)])[:, None]
    clean, holed, misread = descriptor(name, modalities=[modality])(Faces(**{modality: crops}))
    assert (holed - clean).norm() < (misread - clean).norm() * 0.5


@pytest.mark.parametrize("name", LENGTHS)
def test_a_crop_with_no_measurement_gives_finite_features(name):
    blank = Faces(depth=torch.zeros(1, 1, 64, 64))
    assert descriptor(name, modalities=["depth"])(blank).isfinite().all()


@pytest.mark.parametrize(
    "classifier",
    [NearestNeighbour("chi_square"), SparseRepresentation(), RandomForest((16,), (1.0,))],
    ids=lambda classifier: type(classifier).__name__,
)
@pytest.mark.parametrize("name", NAMES)
def test_a_reloaded_bundle_names_the_same_people(name, classifier, tmp_path):
    faces, people = random_faces(3), torch.arange(3)
    model = Recognizer(descriptor(name, modalities=["ir", "rgb"]), classifier)
    model.descriptor.fit(faces)
    gallery = Labelled(model.features(faces).repeat(4, 1), people.repeat(4))
    classifier.fit(gallery, gallery)
    Bundle(Cropper(), model, simulated=True).save(tmp_path)
    scores = Bundle.load(tmp_path, "cpu").model(faces)
    torch.testing.assert_close(scores, model(faces))
    assert scores.argmax(1).tolist() == people.tolist()


def test_pixels_are_standardised_block_means():
    faces = random_faces()
    means = grey(faces).reshape(6, 32, 2, 32, 2).mean((2, 4)).reshape(6, -1)
    ours = descriptor("pixels", side=32)(faces)
    np.testing.assert_allclose(ours, unit(scale(means, axis=1)), atol=1e-6)


def test_hog_equals_scikit_image():
    faces = random_faces(2)
    expected = np.array([hog(image, 9, (8, 8), (2, 2)) for image in grey(faces)])
    np.testing.assert_allclose(descriptor("hog")(faces), unit(expected), atol=1e-5)


@pytest.mark.filterwarnings("ignore:Applying `local_binary_pattern`")
def test_lbp_cells_hold_scikit_images_histograms():
    faces = random_faces(1)
    labels = local_binary_pattern(np.pad(grey(faces)[0], 2, "edge"), 8, 2, "nri_uniform")
    cell = labels[2:-2, 2:-2][16:32, 24:32].astype(int)
    ours = descriptor("lbp", grid=[4, 8])(faces).view(4, 8, 59)[1, 3] * 64**2
    # The two number the patterns differently.
    np.testing.assert_allclose(sorted(ours), sorted(np.bincount(cell.ravel(), minlength=59)))


@pytest.mark.parametrize("name", ["lbp", "tplbp", "fplbp"])
def test_patterns_are_not_counted_in_holes(name):
    depth = random_faces(1).depth
    depth[..., :32] = 0
    left, right = descriptor(name, modalities=["depth"], grid=[1, 2])(Faces(depth=depth)).view(
        2, -1
    )
    assert (left.sum(), right.sum()) == pytest.approx((0, 1))


@pytest.mark.parametrize("whitening", [0, 1])
def test_pca_equals_scikit_learn_on_unseen_faces(whitening, device):
    faces = random_faces(20, 16)
    part = descriptor("pca3d", components=5, whitening=whitening).to(device)
    part.fit(faces[:15])
    pixels = descriptor("pixels", modalities=["rgb", "depth"])(faces).double().numpy()
    expected = PCA(5, whiten=bool(whitening), svd_solver="full").fit(pixels[:15]).transform(pixels)
    expected *= (15 / 14) ** (whitening / 2)  # It divides variances by N - 1.
    ours = part(faces.to(device)).cpu().numpy()
    np.testing.assert_allclose(ours * np.sign(ours[0] * expected[0]), expected, atol=1e-4)


def test_pca_leaves_out_training_faces_that_lack_a_modality():
    faces, part = random_faces(4, 16), descriptor("pca3d")
    part.fit(replace(faces, labels=pd.DataFrame({"depth": ["a", "", "c", "d"]})))
    assert part(faces).shape == (4, 2)


def test_pca_must_be_fitted_to_different_faces():
    faces, part = random_faces(2, 16), descriptor("pca3d")
    with pytest.raises(UserError, match="not fitted"):
        part(faces)
    for rows in ([], [0], [0, 0]):
        with pytest.raises(UserError, match="two different training faces"):
            part.fit(faces[rows])


def test_infrared_stands_in_for_colour_once():
    part = descriptor("lbp", modalities=ALL)
    part.use_infrared_for_colour()
    assert part.inputs == ("ir", "depth")


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("lbp", {"modalities": []}, "descriptor.modalities"),
        ("lbp", {"modalities": ["ir"]}, "needs ir"),
        ("lbp", {"grid": [2, 17]}, "descriptor.grid.*crop.size"),
        ("tplbp", {"patch": 4}, "descriptor.patch.*odd"),
        ("fplbp", {"radii": [5, 4]}, "descriptor.radii"),
        ("hog", {"block": 9}, "descriptor.block"),
        ("hog", {"cells": 17}, "descriptor.cells.*crop.size"),
        ("phog", {"levels": 6}, "descriptor.levels.*crop.size"),
        ("gabor", {"wavelengths": [1]}, "descriptor.wavelengths"),
        ("sift", {"patch": 20}, "descriptor.patch.*crop.size"),
    ],
)
def test_bad_settings_are_refused_by_name(name, settings, message):
    with pytest.raises(UserError, match=message):
        descriptor(name, **settings)(Faces(rgb=random_faces(1, 16).rgb))
