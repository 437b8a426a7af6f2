import pytest
import torch

from rgbd_face.datasets.face_set import open_faces
from rgbd_face.datasets.folder import Folder
from rgbd_face.datasets.pairs import Pairs
from rgbd_face.errors import UserError
from rgbd_face.metrics.pairs import pair_accuracy
from rgbd_face.ops.cropping import Cropper
from rgbd_face.structures.split import FacePairs

LFW = "2\t1\nAl_B\t1\t12\nAl_B\t2\tCy\t1\nCy\t1\t2\nCy\t2\tAl_B\t1\n"
CSV = """first,second,same,fold
Al_B/Al_B_0001.png,Al_B/Al_B_0012.png,1,x
Al_B/Al_B_0002.png,Cy/Cy_0001.png,0,x
Cy/Cy_0001.png,Cy/Cy_0002.png,1,y
Cy/Cy_0002.png,Al_B/Al_B_0001.png,0,y
"""


@pytest.fixture
def split(noise, tmp_path):
    for seed, (name, number) in enumerate(
        [("Al_B", 1), ("Al_B", 2), ("Al_B", 12), ("Cy", 1), ("Cy", 2), ("Cy", 3), ("Di", 1)]
    ):
        noise(f"p/{name}/{name}_{number:04}.png", seed)

    def read(text, learns=False, without=None):
        (tmp_path / "pairs").write_text(text, encoding="utf-8")
        rule = Pairs(path=tmp_path / "pairs")
        labels = open_faces(Folder(tmp_path / "p"), Cropper(), "cpu", rule, learns=learns).labels
        labels = labels[labels.index != without].reset_index(drop=True)
        return rule.split(labels, 0), labels

    return read


@pytest.mark.parametrize(
    "text",
    [
        LFW,
        "\ufeff" + LFW.replace("\t", " ").replace("\n", "\r\n\r\n"),
        "4\n" + LFW[4:],
        "name,imagenum1,imagenum2,\n" + LFW[4:].replace("\t", ","),
        CSV,
        CSV.replace("first,second,same", "Path1,Path2,issame").replace(",", ";").replace("/", "\\"),
        "\n".join(line.rsplit(",", 2)[0] for line in CSV.replace("Cy/", "./p/Cy/").splitlines()),
    ],
)
def test_every_form_of_a_list_gives_the_same_pairs(split, text):
    result, labels = split(text)
    columns = [column.tolist() for column in result.pairs.tensors().values()]
    assert columns == [[0, 1, 3, 4], [2, 3, 4, 0], [True, False, True, False], [0, 0, 1, 1]]
    assert (len(labels), result.gallery.tolist(), result.probe.tolist()) == (5, [0, 3], [1, 2, 4])


def test_only_people_in_no_pair_are_learnt_from(split):
    result, labels = split(LFW, learns=True)
    assert labels["subject"][result.train.numpy()].tolist() == ["Di"]


def test_a_pair_whose_face_was_not_found_counts_as_wrong(split):
    pairs = split(LFW, without=2)[0].pairs
    result = pair_accuracy(pairs, pairs.same.float())
    assert (result["n_pairs"], result["fold_accuracies"][0]) == (4, 0.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LFW.replace("12", "13"), "line 2: the data has no picture number 13 of Al_B"),
        (LFW.replace("12", "1"), "line 2: both sides of this pair are the same picture"),
        (LFW.replace("12", "x"), "line 2: .* is no pair"),
        (LFW + "Cy\t1\t3", "2 folds of 2 x 1 pairs, and lists 5"),
        ("Cy 1 2\nCy 1 3", "needs both pairs of one person and pairs of two"),
        (CSV.replace(",0,x", ",1,x"), "row 3: the file and the data's subjects disagree"),
        (CSV.replace(",0,x", ",maybe,x"), "row 3: same must be 1 or 0"),
        ("", "lists no pairs"),
    ],
)
def test_a_faulty_list_is_refused(split, text, message):
    with pytest.raises(UserError, match=message):
        split(text)


def test_each_folds_threshold_comes_from_the_other_folds():
    # Each fold could be parted without error, but not at the other's threshold.
    similarity = torch.tensor([0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.8, 0.9])
    rows, same = torch.arange(8), torch.tensor([0, 0, 1, 1] * 2).bool()
    result = pair_accuracy(FacePairs(rows, rows, same, rows // 4), similarity)
    assert (result["accuracy"], result["pair_auc"]) == (0.5, 0.75)
    assert result["pair_threshold"] == pytest.approx(0.5)
    assert pair_accuracy(FacePairs(rows, rows, same, rows % 2), same.float())["accuracy"] == 1
