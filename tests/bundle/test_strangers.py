"""A bundle or checkpoint that anyone may have written gives a model or a clear error."""

import copy
import json
import shutil
import zipfile
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load, save

from rgbd_face import Bundle, UserError, VaNaND
from rgbd_face.files.cache import fingerprint
from rgbd_face.parts import describe
from rgbd_face.recognition.mapping import CrossModalMapping
from rgbd_face.recognition.nearest import NearestNeighbour
from rgbd_face.training.checkpoints import load_weights

FIXTURES = Path(__file__).parents[1] / "formats/v1"
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=30)
MODELS = st.sampled_from(["vanand", "rise"])
SCALARS = st.sampled_from([None, True, 0, -1, 3, 255, 65536, 10**30, 1e9, "", "ir", "1000000"])
JSON = st.recursive(
    SCALARS | st.floats() | st.integers() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["class", "settings", "subject"]), inner)
    ),
    max_leaves=4,
)


def contents(name):
    folder = FIXTURES / name / "bundle"
    header = json.loads((folder / "bundle.json").read_bytes())
    return header, load((folder / "weights.safetensors").read_bytes())


def forge(folder, header, weights):
    """With the right hash, as a forger would."""
    folder.mkdir(exist_ok=True)
    (folder / "weights.safetensors").write_bytes(
        weights if isinstance(weights, bytes) else save(weights)
    )
    header = header | {"weights_hash": fingerprint(folder / "weights.safetensors")}
    (folder / "bundle.json").write_text(json.dumps(header))
    return folder


def refusal(folder):
    with pytest.raises(UserError) as caught:
        Bundle.load(folder, "cpu")
    return str(caught.value)


def check_works_or_is_refused(folder, faces):
    try:
        bundle = Bundle.load(folder, "cpu")
    except UserError as error:
        message = str(error)
        assert str(folder) in message
        assert "\n" not in message
    else:
        crops = {
            n: torch.nn.functional.interpolate(c[:2], bundle.cropper.size)
            for n, c in faces.tensors().items()
        }
        features = bundle.model.features(type(faces)(**crops))
        assert len(features) == 2
        if bundle.model.subjects:
            assert bundle.model.classify(features).shape == (2, len(bundle.model.subjects))


def places(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from places(value)


@settings(SEEDED, max_examples=80)
@given(name=MODELS, data=st.data())
def test_any_value_anywhere_in_the_header(tmp_path_factory, faces, name, data):
    header, weights = contents(name)
    spots = list(places(header))
    parent, key = spots[data.draw(st.integers(0, len(spots) - 1))]
    if data.draw(st.integers(0, 9)):
        parent[key] = data.draw(SCALARS | JSON)
    else:
        del parent[key]
    check_works_or_is_refused(forge(tmp_path_factory.mktemp("b"), header, weights), faces)


@SEEDED
@given(name=MODELS, data=st.data())
def test_any_tensor_in_the_weights(tmp_path_factory, faces, name, data):
    header, weights = contents(name)
    key = data.draw(st.sampled_from(sorted(weights)))
    shape = data.draw(st.just(weights[key].shape) | st.lists(st.integers(0, 5), max_size=3))
    value = data.draw(st.sampled_from([0, 1, -1, 2e9, torch.nan]))
    kind = data.draw(st.sampled_from([weights[key].dtype, torch.bool, torch.float64]))
    weights[key] = torch.full(shape, value).to(kind)
    check_works_or_is_refused(forge(tmp_path_factory.mktemp("b"), header, weights), faces)


@SEEDED
@given(name=MODELS, file=st.sampled_from(["bundle.json", "weights.safetensors"]), data=st.data())
def test_any_bytes_in_either_file(tmp_path_factory, faces, name, file, data):
    folder = shutil.copytree(FIXTURES / name / "bundle", tmp_path_factory.mktemp("b") / "bundle")
    raw, start = (folder / file).read_bytes(), data.draw(st.integers(0, 1200))
    noise = data.draw(st.binary(max_size=4))
    raw = raw[:start] + noise + (raw[start + len(noise) :] if noise else b"")
    if file == "bundle.json":
        (folder / file).write_bytes(raw)
    else:
        forge(folder, contents(name)[0], raw)
    check_works_or_is_refused(folder, faces)


def part(name, /, **keys):
    return {"class": f"rgbd_face.{name}", "settings": keys}


def embedding(operator, *inputs, shapes=None, **integers):
    step = {"operator": operator, "inputs": inputs, "output": "output", "attributes": {}}
    network = part(
        "recognition.onnx_network.OnnxNetwork", nodes=[step], shapes=shapes or {}, integers=integers
    )
    template = [[4, 5], [11, 5], [8, 8], [5, 12], [10, 12]]
    embedder = part("recognition.embedder.Embedder", network=network, size=16, template=template)
    return part("recognition.embedder.Embedding", embedder=embedder)


@pytest.mark.parametrize(
    ("descriptor", "words"),
    [
        ({"class": "subprocess.Popen", "settings": {"args": "x"}}, "the module subprocess"),
        (part("detection.bodies.DetrBodies"), "not a part that a bundle can hold"),
        (part("recognition.embedder.load_embedder", path="x"), "not a part that a bundle can"),
        (part("recognition.embedder.Weights", name="x", url="x", sha256=""), "not a part that"),
        (part("recognition.base.Labelled", features=1, subjects=1), "will not be built"),
        (part("recognition.mapping.CrossModalMapping", layers=10**10), "layers is over 65536"),
        (part("recognition.gradients.PyramidHog", levels="10000000000"), "levels is over 65536"),
        (part("recognition.mapping.CrossModalMapping", size=512, hidden=65536), "more weights"),
        (embedding("Identity", "input", shapes={"w": [10**5, 10**4]}), "more weights"),
    ],
)
def test_settings_reach_no_other_code_and_no_great_memory(tmp_path, descriptor, words):
    header = contents("rise")[0] | {"people": None, "subjects": []}
    header["model"]["settings"] = {
        "descriptor": descriptor,
        "classifier": describe(NearestNeighbour()),
    }
    weights = {f"classifier.{k}": v for k, v in NearestNeighbour().state_dict().items()}
    assert words in refusal(forge(tmp_path, header, weights))


def test_weights_ask_for_no_endless_walk_and_no_great_memory(tmp_path):
    header, weights = contents("rise")
    looped = copy.deepcopy(weights)
    looped["classifier.branches"][0, 1] = 0
    assert "has a loop" in refusal(forge(tmp_path, header, looped))
    weights["classifier.subject_count"] = torch.tensor(2**31 - 1, dtype=torch.int32)
    assert "holds an index over" in refusal(forge(tmp_path, header, weights))


def test_a_header_nested_without_end_is_refused(tmp_path):
    (tmp_path / "bundle.json").write_text("[" * 100_000)
    assert "is damaged" in refusal(tmp_path)


class Calls:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


def test_a_checkpoint_runs_no_code_and_takes_no_more_memory_than_its_size(tmp_path):
    model, path = VaNaND(CrossModalMapping(size=16, hidden=4)), tmp_path / "a.ckpt"
    sound = {"state_dict": model.state_dict(), "history": [], "descriptor": {}, "subjects": None}
    for change, words in (
        ({"history": Calls(open, (str(tmp_path / "written"), "w"))}, "it asks for .*open"),
        ({"history": Calls(bytearray, (2**50,))}, "it asks for .*bytearray"),
        ({"state_dict": {"w": torch.zeros(1).expand(2**40)}}, "larger than the file"),
        ({"state_dict": [1]}, "state_dict"),
    ):
        torch.save(sound | change, path)
        with pytest.raises(UserError, match=words):
            load_weights(model, "pretrain", path)
    assert list(tmp_path.iterdir()) == [path]
    torch.save(sound, path)
    assert load_weights(model, "pretrain", path) == []
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a/data/99", bytes(10**6))
    with pytest.raises(UserError, match="it is compressed"):
        load_weights(model, "pretrain", path)
