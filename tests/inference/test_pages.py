"""tracks.html and report.html, opened from disk in a real browser."""

import os
import shutil

import pytest

from rgbd_face import predict, prepare
from rgbd_face.inference.prepared import named_crops
from tests.inference import toy

ODD = ["=1+1", '</script><img src=x onerror="alert(1)">', "007", "Zoë; 'Z', \"Y\""]


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """It fails the test on a script error, a dialog, or a request for anything but the page."""
    page, faults = browser.new_page(viewport={"width": 1200, "height": 1600}), []
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
    page.on("request", lambda sent: sent.is_navigation_request() or faults.append(sent.url))
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def open_sheet(tmp_path, known, page):
    toy.record(tmp_path / "walks/a", [1, 2, 50, 51])
    toy.record(tmp_path / "walks/<b>", [51, 50, 2, 1])
    toy.record(tmp_path / "walks/c", [52])

    def open_sheet():
        prepare(tmp_path / "walks", tmp_path / "out", detector=toy.Squares(), **known)
        page.goto((tmp_path / "out/tracks.html").as_uri())

    open_sheet()
    return open_sheet


def track(page, recording, number):
    return page.locator("figure", has_text=f"{recording}, track {number}")


def group_of(page, recording, number):
    return page.locator("section", has=track(page, recording, number))


def save(page, out):
    with page.expect_download() as saving:
        page.get_by_role("button", name="Save names.csv").click()
    saving.value.save_as(out / saving.value.suggested_filename)
    return {(row.recording, int(row.track)): row.subject for row in named_crops(out).itertuples()}


def test_typed_names_stay_text_from_the_page_to_the_file_and_back(tmp_path, page, open_sheet):
    for number, name in enumerate(ODD):
        group_of(page, "a", number).get_by_role("combobox").fill(name)
    saved = save(page, tmp_path / "out")
    assert [saved["a", n] for n in range(4)] == [saved["<b>", 3 - n] for n in range(4)] == ODD
    assert {"'=1+1", "'007"} <= set(toy.table(tmp_path / "out/names.csv")["subject"])
    open_sheet()
    assert [group_of(page, "a", n).get_by_role("combobox").input_value() for n in range(4)] == ODD
    assert save(page, tmp_path / "out") == saved


def test_accepting_moving_and_dropping(tmp_path, page, open_sheet):
    group_of(page, "a", 0).get_by_role("button", name="Accept suggestion: p1").click()
    group_of(page, "a", 2).get_by_role("combobox").fill("Ann")
    track(page, "<b>", 1).get_by_role("button", name="Drop").click()
    track(page, "c", 0).get_by_role("img").drag_to(group_of(page, "a", 2))

    track(page, "a", 3).get_by_role("button", name="Move").click()
    group_of(page, "a", 2).get_by_role("button", name="Move here").click()
    assert "two people" in page.get_by_role("status").inner_text()
    page.get_by_role("button", name="Move to a new group").click()
    group_of(page, "a", 3).get_by_role("combobox").fill("Bo")

    expected = {("a", 0): "p1", ("<b>", 3): "p1", ("a", 2): "Ann", ("c", 0): "Ann", ("a", 3): "Bo"}
    assert save(page, tmp_path / "out") == expected
    open_sheet()
    assert group_of(page, "<b>", 1).get_attribute("id") == "dropped"
    assert save(page, tmp_path / "out") == expected


def test_the_report_shows_who_was_seen_when_and_links_to_doubtful_tracks(tmp_path, page, known):
    seen = {3: range(10), 7: range(20, 40)}
    source = toy.record(tmp_path / "<walk>", [3, 7], frames=40, seen=seen)
    predict(source, tmp_path / "out", detector=toy.Squares(), **known)
    page.goto((tmp_path / "out/report.html").as_uri())
    assert page.get_by_role("heading", name="<walk>").is_visible()
    for name, place in {"p3": (0, 0.25), "p7": (0.5, 0.5)}.items():
        bars = page.locator(".lane", has_text=name).locator(".bars")
        whole, bar = bars.bounding_box(), bars.locator("a").first.bounding_box()
        shares = (bar["x"] - whole["x"]) / whole["width"], bar["width"] / whole["width"]
        assert shares == pytest.approx(place, abs=0.01)
    # The toy's faces have no relief.
    page.locator(".lane", has_text="p7").locator(".mark").click()
    assert "named, but flat\tp7" in page.locator("tr:target").inner_text()
    assert page.locator("tr:target img").evaluate("picture => picture.naturalWidth") > 0
