import logging
import shutil
from dataclasses import replace

import pytest
import torch
from kornia.filters import gaussian_blur2d
from torch.nn.functional import normalize

import rgbd_face as rf
from rgbd_face.files.images import read_rgb
from rgbd_face.ops.exposure import expose
from rgbd_face.ops.relief import resize
from rgbd_face.recognition.base import Labelled
from rgbd_face.recognition.embedder import as_embedder
from rgbd_face.recognition.fusion import Fusion
from rgbd_face.recognition.shape import FEATURES, ShapeIdentification, Wccn
from rgbd_face.structures import Detections, Frames
from tests.recognition.stand_in import save_stand_in

TEMPLATE = [(38, 52), (74, 52), (56, 72), (42, 92), (71, 92)]
TINY = {"people": 6, "width": 8}
TINY |= {"heads": {"steps": 8, "batch_size": 16}, "adapting": {"steps": 4, "batch_size": 4}}
DATA, CPU = rf.SimulatedFaces(subjects=4, frames=3), torch.device("cpu")


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    path = save_stand_in(tmp_path_factory.mktemp("weights") / "stand_in.onnx")
    return rf.load_embedder(str(path), size=112, template=TEMPLATE)


def trained(embedder, out, data=DATA, seed=0, **settings):
    model = rf.Recognizer(rf.fusion(embedder, **TINY | settings), rf.Matcher())
    metrics = rf.train(data=data, model=model, out=out, seed=seed)
    return rf.Bundle.load(out / "bundle", "cpu"), metrics


@pytest.fixture(scope="module")
def bundle(embedder, tmp_path_factory):
    return trained(embedder, tmp_path_factory.mktemp("run"))[0]


@pytest.fixture(scope="module")
def portraits(shared, bundle):
    """Real faces in colour, which are sharp and well lit."""
    rgb = torch.stack([read_rgb(f) for f in sorted(shared.glob("data/london-faces/*.jpg"))[:16:2]])
    boxes = torch.tensor([[175.0, 160, 365, 410]]).expand(8, 4)
    return bundle.cropper(Frames(rgb), Detections(torch.arange(8), boxes))


def test_any_modality_may_be_missing(bundle, device):
    model, face = bundle.to(device).model, DATA.load(bundle.cropper, CPU)[:1]
    for missing, blocks in {
        (): [True, True],
        ("rgb",): [True, True],
        ("depth", "ir"): [True, False],
        ("rgb", "ir"): [False, True],
    }.items():
        features = model.features(replace(face, **dict.fromkeys(missing)))
        assert [bool(block.any()) for block in features.tensor_split([-FEATURES], 1)] == blocks
        assert float(features.norm()) == pytest.approx(1)
        # In a manifest, one row may lack what the others have.
        blank = replace(face, **{name: getattr(face, name) * 0 for name in missing})
        both = model.features(type(face).cat([blank, face]))
        torch.testing.assert_close(both[:1], features, atol=1e-3, rtol=0)


def test_a_good_picture_is_the_embedders_and_a_dark_one_mostly_the_copys(
    bundle, embedder, portraits
):
    def colour(rgb):
        return bundle.model.features(replace(portraits, rgb=rgb))[:, :-FEATURES]

    def plain(network, rgb):
        return normalize(sum(normalize(network(view.float())) for view in (rgb, rgb.flip(3))))

    good = expose(portraits.rgb.float()).maximum(portraits.rgb).clamp(min=10).ceil().byte()
    torch.testing.assert_close(colour(good), plain(embedder, good), atol=1e-3, rtol=0)
    adapted = bundle.model.descriptor.adapted
    for poor in (portraits.rgb // 12, resize(resize(portraits.rgb.float(), 18), 112).byte()):
        assert (colour(poor) - plain(embedder, poor)).norm(dim=1).min() > 1e-3
    dark = expose(portraits.rgb // 12 / 1)
    mixed = 0.6 * plain(adapted, dark) + 0.4 * plain(embedder, gaussian_blur2d(dark, 9, (1.5, 1.5)))
    torch.testing.assert_close(colour(portraits.rgb // 12), normalize(mixed))


def test_the_shape_network_is_trained_once_for_all_runs(bundle, embedder, tmp_path, monkeypatch):
    monkeypatch.setattr(ShapeIdentification, "loss", lambda *_: pytest.fail("trained again"))
    again = trained(embedder, tmp_path / "again", seed=1, depth_weight=1)[0].model.descriptor
    for name, value in bundle.model.descriptor.shape.state_dict().items():
        assert value.equal(again.shape.state_dict()[name])
    with pytest.raises(pytest.fail.Exception, match="trained again"):
        trained(embedder, tmp_path / "other", people=7)


def test_depth_changes_nothing_that_colour_learns(bundle, embedder, tmp_path):
    colour_only, metrics = trained(embedder, tmp_path, modalities=["rgb"])
    assert metrics["pretraining"] is None
    pairs = [
        model.model.descriptor.adapted.state_dict().values() for model in (bundle, colour_only)
    ]
    assert all(map(torch.equal, *pairs))
    assert not all(map(torch.equal, pairs[0], embedder.state_dict().values()))


def test_portraits_are_not_learnt_when_the_data_is_simulated(embedder, shared, tmp_path, caplog):
    with caplog.at_level(logging.INFO):
        trained(embedder, tmp_path, photos=shared / "data/london-faces")
    assert "does not use them" in caplog.text


def test_it_adapts_on_unnamed_photos_and_never_on_a_probe(embedder, shared, tmp_path, monkeypatch):
    monkeypatch.setenv("RGBD_FACE_WEIGHTS", str(shared / "weights"))
    people = sorted((shared / "data/lfw/photos").iterdir())
    for person in people[:2]:
        shutil.copytree(person, tmp_path / "tested" / person.name)
    shutil.copytree(people[2], tmp_path / "photos")
    data = rf.Folder(tmp_path / "tested")
    own, other = (
        trained(embedder, tmp_path / str(number), data, faces=faces)[0].descriptor_hash
        for number, faces in enumerate((None, tmp_path / "photos"))
    )
    assert own != other
    with pytest.raises(rf.UserError, match=r"this probe is in descriptor\.faces too"):
        trained(embedder, tmp_path / "leaky", data, faces=tmp_path / "tested")


def test_adapting_brings_real_dark_faces_nearer_to_their_clear_selves(shared, tmp_path):
    table = rf.Manifest(shared / "data/rap3df/manifest_dark.csv").table()
    table = table[table["subject"].isin(table["subject"].unique()[:10])]
    table.drop(columns=["depth", "origin"]).to_csv(tmp_path / "dark.csv", index=False)
    data, embedder = rf.Manifest(tmp_path / "dark.csv"), shared / "weights/mobilefacenet.onnx"
    plain = rf.evaluate(data=data, embedder=as_embedder(embedder), out=tmp_path / "plain")
    adapting = {"steps": 60, "batch_size": 8, "learning_rate": 0.003}
    fused = trained(embedder, tmp_path / "fused", data, adapting=adapting)[1]
    assert fused["rank1"] > plain["rank1"] + 0.25


def test_mistakes_are_named(embedder, faces, tmp_path):
    with pytest.raises(rf.UserError, match=r"rgbd_face\.fusion"):
        Fusion(embedder).fit(faces)
    with pytest.raises(rf.UserError, match=r"Add rgb to descriptor\.modalities"):
        rf.fusion(embedder, modalities=["depth"]).fit(replace(faces, depth=None, ir=None))
    with pytest.raises(rf.UserError, match=r"simulation\.photos"):
        rf.fusion(embedder, photos=tmp_path / "absent")


def test_wccn_helps_people_whom_it_never_saw(device):
    generator = torch.Generator().manual_seed(0)
    people, noise = (torch.randn(60, views, 16, generator=generator) for views in (1, 8))
    vectors = (people + noise * torch.tensor([5.0] * 2 + [0.3] * 14)).to(device)
    wccn = Wccn()
    wccn.fit(vectors[:30])

    def rank1(describe):
        scores = describe(vectors[30:, 1]) @ describe(vectors[30:, 0]).T
        return (scores.argmax(1).cpu() == torch.arange(30)).float().mean()

    assert rank1(wccn) > rank1(normalize) + 0.2


def test_soft_nearest_lies_between_the_best_and_the_mean_whatever_the_count(device):
    images = torch.tensor([[1.0, 0], [0, 1]], device=device).repeat(3, 1)
    gallery = Labelled(images, torch.tensor([0, 0, 1, 1, 1, 1], device=device))
    for softness, expected in ((0.025, 1), (100, 0.5)):
        classifier = rf.SoftNearest(softness)
        classifier.fit(gallery, gallery)
        assert classifier(images[:1])[0].tolist() == pytest.approx([expected] * 2, abs=0.02)
