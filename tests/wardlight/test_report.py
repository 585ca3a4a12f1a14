"""The report of each kind of data, in a real browser."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import wardlight
from datamodules.core.task import HALVES, Task
from datamodules.events import simulator as events
from datamodules.table import simulator as tables
from tests.eeg_files import write_images, write_recordings
from tests.helpers import QUICK
from wardlight.cli import main
from wardlight.report import gallery
from wardlight.report.curves import curves
from wardlight.report.plots import net_benefit

MARKUP = "<img src=x onerror=alert(1)>"
FEW = (
    *QUICK,
    "explainer.cases=4",
    "explainer.probe=false",
    "explainer.activation_maximization.steps=3",
)


def shown(browser, file):
    """The page's text, once it is known to be whole, quiet and narrow enough for a laptop."""
    page, faults = browser.new_page(viewport={"width": 1024, "height": 700}), []
    for event in ("pageerror", "console", "dialog"):
        page.on(event, lambda fault: faults.append(fault))
    page.on("request", lambda r: r.url.startswith(("data:", file.as_uri())) or faults.append(r.url))
    page.goto(file.as_uri())
    assert not faults
    assert page.evaluate("[...document.images].every(i => i.naturalWidth > 0 && i.alt)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 1024
    assert page.locator("img").count() == len(list((file.parent / "figures").glob("*.svg"))) > 1
    assert file.stat().st_size < 5e6
    assert page.pdf().startswith(b"%PDF")
    return page.inner_text("body")


def test_the_icu_report_is_in_a_clinicians_order(browser, run):
    text = shown(browser, run.report)
    parts = (
        "For whom",
        "Internal validation on a random split",
        "How well",
        "beats a random",
        "Scores by subgroup",
        "The cohort",
        "Training against test patients",
        "Missing values",
        "Events per parameter",
        "Highest risk",
    )
    places = [text.index(part) for part in parts]
    assert places == sorted(places)


@pytest.mark.parametrize("kind", ["table", "event_log", "eeg", "images"])
def test_markup_is_shown_as_text(kind, browser, tmp_path):
    data, model = (
        {"path": tmp_path / "data.csv"},
        {"eeg": "protopnet", "images": "classifier_explainer"},
    )
    if kind == "table":
        rows = tables.simulate(200).rename(columns={"creatinine": MARKUP})
        rows.assign(mrn=[f"{MARKUP}{i}" for i in range(200)]).to_csv(data["path"], index=False)
        data |= {"target": "died", "id": "mrn"}
    if kind == "event_log":
        log = events.simulate(100)
        log.assign(
            **{key: MARKUP + log[key].astype(str) for key in ("case:concept:name", "concept:name")}
        ).to_csv(data["path"], index=False)
        data["target"] = "complication"
    if kind == "eeg":
        data["path"] = write_recordings(tmp_path / "data" / MARKUP).parent
    if kind == "images":
        write_images(tmp_path / "data", 40)
        (tmp_path / "data/lesion").rename(tmp_path / "data" / MARKUP)
        data = {"path": tmp_path / "data", "positive": MARKUP}
    run = wardlight.train(
        *FEW, experiment=kind, data=data, model=model.get(kind, "mlp"), run_dir=tmp_path / "run"
    )
    text = shown(browser, run.report)
    assert MARKUP in text
    assert ("Agreement with the marks" in text) == (kind in model)
    assert not run.missing
    assert MARKUP not in (run.folder / "methods.md").read_text()
    for figure in (wardlight.load(run).plot(), run.plot("importance")):
        assert figure.axes[0].has_data()


def test_a_long_recording_gives_its_events_and_is_drawn(browser, tmp_path, capsys):
    settings = (
        "experiment=eeg",
        "explain=none",
        "data.simulated_cases=400",
        "trainer.max_epochs=12",
        "model.filters=8",
    )
    run = wardlight.train(*QUICK, *settings, run_dir=tmp_path / "run")
    folder = write_recordings(tmp_path / "new", 2000, seed=1) / "sub-patient03"
    assert main(["predict", str(run.folder), str(folder), "--out", str(tmp_path / "p.csv")]) == 0
    table, marks = (
        pd.read_csv(tmp_path / "p.csv"),
        pd.read_csv(next(folder.rglob("*.tsv")), sep="\t"),
    )
    found, middle = (
        table.groupby("event").agg({"start": "min", "end": "max"}),
        (marks["onset"] + marks["duration"] / 2).to_numpy(),
    )
    inside = (found[["start"]].to_numpy() <= middle) & (middle <= found[["end"]].to_numpy())
    # Seizures in neighbouring windows are one event.
    assert inside.any(0).all()
    assert inside.any(1).all()
    assert (found["end"] - found["start"]).sum() < 3 * marks["duration"].sum()
    assert f"{len(found)} seizures detected" in capsys.readouterr().out
    wardlight.load(run, "explainer.cases=4").explain(
        folder, methods=["lrp", "activation_maximization"], out=tmp_path / "why"
    )
    assert "What the model prefers" in shown(browser, tmp_path / "why/report.html")


def test_pictures_past_the_size_limit_stay_in_their_folder(run, tables, tmp_path, monkeypatch):
    monkeypatch.setattr(gallery, "MOST_EMBEDDED", 1000)
    wardlight.load(run).explain(tables, case="sim1-00002", methods=["ig"], out=tmp_path)
    assert "see figures/patient-1-ig.svg" in (tmp_path / "report.html").read_text()
    assert (tmp_path / "figures/patient-1-ig.svg").exists()


def test_subgroup_scores_are_those_of_their_rows(tmp_path):
    run = wardlight.train(
        *QUICK,
        "experiment=table",
        "model=logistic",
        "explain=none",
        "data.simulated_cases=1500",
        run_dir=tmp_path,
    )
    source = tables.simulate(1500)
    rows = run.predictions[
        run.predictions["id"].isin(source.query("65 <= age < 80").iloc[:, 0].astype(str))
    ]
    found = run.metrics["subgroups"]["age"]["65 to under 80"]
    assert found["patients"] == len(rows)
    assert found["auroc"]["value"] == pytest.approx(
        roc_auc_score(rows["label"] == "1", rows["p_1"])
    )


def test_the_charts_enclose_the_scores():
    rng, names = np.random.default_rng(0), np.array(list("abc"))
    risks = rng.dirichlet([1, 1, 1], 2000)
    rows = pd.DataFrame(risks, columns=[f"p_{name}" for name in names])
    rows["label"] = names[(rng.random((2000, 1)) > risks.cumsum(1)).sum(1)]
    areas = {
        name: np.trapezoid(curve.iloc[:, 1], curve.iloc[:, 0])
        for name, curve, _ in curves(rows, Task("y", tuple(names)), {})
    }
    truth = rows[["label"]].to_numpy() == names
    assert areas["roc"] == pytest.approx(roc_auc_score(truth, risks), abs=0.005)
    assert areas["precision_recall"] == pytest.approx(
        average_precision_score(truth, risks), abs=0.01
    )
    rows = pd.DataFrame({"label": 0.0, "prediction": rng.exponential(size=2000)})
    ((_, errors, _),) = curves(rows, Task("y", HALVES, target_type="number"), {})
    expected = 1 - np.exp(-errors["absolute error"])
    np.testing.assert_allclose(errors["share within"], expected, atol=0.03)


def test_net_benefit_in_closed_form():
    risk, event = np.array([0.1, 0.3, 0.6, 0.9]), np.array([False, False, True, True])
    np.testing.assert_allclose(
        net_benefit(risk, event, np.array([0.2, 0.7])), [(2 - 0.25) / 4, 1 / 4]
    )
