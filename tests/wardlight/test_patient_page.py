"""The patient's page, in a real browser."""

import re

import numpy as np
import pandas as pd
import pytest

import wardlight
from wardlight.report.patient.pages import _vary


@pytest.fixture(params=[1280, 768], ids=["desktop", "tablet"])
def page(request, browser, run):
    page = browser.new_page(viewport={"width": request.param, "height": 900})
    page.goto(run.report.as_uri())
    return page


def test_a_reader_picks_sorts_and_moves_through_the_hours(page, run):
    shown, roster = page.locator(".patient:visible"), page.locator(".roster label[for]")
    assert (shown.count(), roster.count()) == (1, 10)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    page.click("[for=by-id]")
    rows = sorted(roster.all(), key=lambda row: row.bounding_box()["y"])
    ids = [row.locator("span").first.inner_text() for row in rows]
    assert ids == sorted(ids)
    rows[3].click()
    assert shown.locator("h3").inner_text().endswith(ids[3])
    assert shown.locator(".opening li").count() == 3

    risks = run.predictions.query("id == @ids[3]").set_index("hour")["p_death"]
    stops = shown.locator(".stops input")
    stops.nth(2).click()
    page.keyboard.press("ArrowRight")
    said, label = (
        shown.locator("output:visible").inner_text(),
        stops.nth(3).get_attribute("aria-label"),
    )
    assert said.startswith(f"{label}:")
    if number := re.search(r"estimate ([\d.]+)%", said):
        assert float(number[1]) == pytest.approx(100 * risks[int(label[5:])], abs=0.051)
    # Every track, and the hours that can be picked, span the same axis.
    boxes = [own.bounding_box() for own in shown.locator("svg, .stops").all()]
    assert np.ptp([(box["x"], box["width"]) for box in boxes], axis=0).max() < 1


def test_the_notable_patients_and_the_picked_one_are_printed(page):
    notable = page.locator(".patient.first").count()
    page.locator(".roster label[for]").last.click()
    page.emulate_media(media="print")
    assert page.locator(".patient:visible").count() == notable + 1 < 10
    assert not page.locator(".roster").is_visible()


def test_a_new_patient_is_titled_by_the_estimate_and_shown_their_own_readings(
    browser, run, tmp_path
):
    hours = np.arange(30)
    creatinine = np.where(hours < 26, 0.9, 6.5)
    rows = pd.DataFrame({"stay": "new", "time": hours + 0.5, "variable": "creatinine"})
    rows = rows.assign(value=creatinine, unit="mg/dL")
    model = wardlight.load(run)
    result = model.explain(rows, case="new", methods=["ig"], hour=29, out=tmp_path)
    page = browser.new_page()
    page.goto((tmp_path / "report.html").as_uri())
    assert page.inner_text("h1").endswith(model.model.outcome.show(result.cases["estimate"][0]))
    assert "Creatinine went from 0.9 to 6.5 mg/dL" in page.inner_text(".opening")
    track = page.locator(".track", has_text="Creatinine")
    assert "mg/dL, normal 0.6 to 1.3" in track.inner_text()
    cells = result.cells("new", "ig").set_index("step")["attribution"]
    marked = "".join(own.get_attribute("d") for own in track.locator(".raises, .lowers").all())
    assert f"M{cells.abs().idxmax()} " in marked
    assert run.metrics["checks"]["ig"]["beats_random"] is not None
    assert "too few cases" not in page.inner_text(".patient")
    assert "checks are from its own test patients" in page.inner_text("body")


def test_no_one_is_called_a_survivor_for_outliving_the_horizon(run):
    text = re.sub("<[^>]*>", "", run.report.read_text())
    assert "no death within 24 h" in text
    assert "survival" not in text.lower()


def test_the_first_patients_tell_different_stories(run):
    model, stories = (
        wardlight.load(run).model,
        ["brain", "brain", "brain", "brain", "lungs", "liver"],
    )
    pages = [
        {
            "id": i,
            "story": story,
            "reason": "Highest risk" * (i < 3),
            "is_raised": True,
            "model": model,
        }
        for i, story in enumerate(stories)
    ]
    _vary(pages)
    assert [page["story"] for page in pages if page["reason"]] == ["brain", "lungs", "liver"]
