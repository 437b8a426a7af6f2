import json

import pytest

TRUTH = """recording,frame,x1,y1,x2,y2,distance_m,ignore
walk,0,0,0,10,10,2,
walk,0,50,0,90,40,,1
walk,1,0,0,10,10,6,
walk,2,0,0,10,10,6,
walk,3,,,,,,
"""
OURS = """recording,frame,x1,y1,x2,y2,score,distance_m
day1/walk,0,60,0,70,10,0.9,3
day1/walk,1,0,0,10,10,0.8,6
day1/walk,3,0,0,10,10,0.7,2
day1/walk,9,0,0,10,10,0.7,2
"""
SDK = "recording,frame,x1,y1,x2,y2\nwalk,0,0,0,10,10\n"


@pytest.fixture
def files(tmp_path):
    for name, text in {"truth": TRUTH, "ours": OURS, "sdk": SDK}.items():
        (tmp_path / f"{name}.csv").write_text(text)


def results(folder):
    metrics = json.loads((folder / "metrics.json").read_text())
    return metrics, {(row["detector"], row["distance"]): row for row in metrics["results"]}


@pytest.mark.usefixtures("files")
def test_imported_boxes_and_their_cascade(cli, tmp_path):
    status, said = cli(
        "evaluate_detection", "truth=truth.csv", "boxes=ours.csv", "first=sdk.csv", "out=scores"
    )
    assert status == 0, said
    metrics, rows = results(tmp_path / "scores")
    assert not metrics["simulated"]
    expected = {
        ("detector", "all"): (3, 1, 1 / 4),
        ("detector", "0 to 2.5 m"): (1, 0, 1 / 4),
        ("detector", "over 4.5 m"): (2, 1, 0),
        ("first", "all"): (3, 1, 0),
        ("first, then detector", "all"): (3, 2, 1 / 4),
        ("detector where first found nothing", "all"): (2, 1, 1 / 3),
    }
    for key, figures in expected.items():
        row = rows[key]
        assert (row["faces"], row["found"], row["false_positives_per_frame"]) == figures


def test_a_detector_on_simulated_recordings_scores_as_its_saved_boxes_do(cli, tmp_path):
    cli("simulate", "out=sim", "subjects=1", "walkers=1", "frames=16", "fps=5", "resolution=270")
    status, said = cli("evaluate_detection", "source=sim", "detector=depth", "out=run")
    assert status == 0, said
    assert "on simulated data" in said
    metrics, rows = results(tmp_path / "run")
    assert rows["detector", "all"]["frames"] == 32
    assert rows["detector", "all"]["recall"] > 0.6
    cli("evaluate_detection", "boxes=run/detections.csv", "truth=sim/truth/faces.csv", "out=again")
    assert results(tmp_path / "again")[0] == metrics
    one = "source=sim/session2/s2-walk001", "truth=sim/truth/faces.csv", "max_frames=3"
    cli("evaluate_detection", *one, "detector=depth", "out=part")
    assert results(tmp_path / "part")[1]["detector", "all"]["frames"] == 3

    # A recording's name is the user's text, which a spreadsheet must not run.
    (tmp_path / "sim/session2/s2-walk001").rename(tmp_path / "sim/=1+1")
    truth = tmp_path / "sim/truth/faces.csv"
    truth.write_text(truth.read_text().replace("s2-walk001", "=1+1"))
    cli("evaluate_detection", "source=sim", "detector=depth", "out=renamed")
    saved = (tmp_path / "renamed/detections.csv").read_text().splitlines()
    assert {line.partition(",")[0] for line in saved[1:]} == {"s1-walk001", "'=1+1"}


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        (SDK.replace("0,0,10,10", "20,20,10,10"), [], "row 2: x1,y1 and x2,y2 must be"),
        (SDK.replace("walk,0", "walk,0.5"), [], "row 2: frame must be a whole number"),
        (SDK.replace("x2", "width"), [], "no 'x2' column"),
        (SDK.replace("walk", "run"), [], "one has 'run' and the other 'walk'"),
        (OURS + "day2/walk,0,0,0,9,9,1,1", [], "Two recordings"),
        (SDK, ["min_iou=2"], "min_iou=2 is not allowed"),
        (SDK, ["truth=null"], "Give truth=FILE.csv"),
        (SDK, ["boxes=null"], "Give either source=PATH"),
    ],
)
def test_mistakes_are_named(cli, tmp_path, text, keys, message):
    (tmp_path / "bad.csv").write_text(text)
    status, said = cli("evaluate_detection", "truth=truth.csv", "boxes=bad.csv", *keys)
    assert status == 1
    assert message in said
