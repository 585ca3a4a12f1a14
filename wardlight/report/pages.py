"""Results -> what the templates show."""

import base64
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, select_autoescape
from matplotlib.figure import Figure

from datamodules.cohort import Cohort
from datamodules.collate import Collator
from datamodules.schema import Schema, Task
from datamodules.storage import write_text
from explain import figures, rules, table_figures
from explain.catalogue import METHODS
from explain.checks import marked, verdict
from explain.panels import case_panels
from explain.results import Explanations
from explain.selection import notable
from explain.style import render
from explain.what_if import what_if
from wardlight.report import wording
from wardlight.runs import Run
from wardlight.settings import Settings
from zoo import saving
from zoo.model import Model
from zoo.predictions import case_rows, headline_rows
from zoo.tree import Tree

SENTENCES_SHOWN = 4
MOST_PATIENT_PAGES = 24

TEMPLATES = Environment(
    loader=PackageLoader("wardlight.report"),
    autoescape=select_autoescape(),
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {
    "number": wording.number,
    "interval": wording.interval,
    "counts": wording.counts,
    "percent": "{:.0%}".format,
}
TEMPLATES.globals |= {
    "CASES": wording.CASES,
    "SCORES": wording.SCORES,
    "VERDICTS": wording.VERDICTS,
    "METHODS": METHODS,
}


def model_card(model: Model, metrics: dict[str, Any]) -> str:
    limits = [*wording.caveats(metrics), *wording.organ_limits(model.schema.task)]
    return TEMPLATES.get_template("card.md").render(model=model, metrics=metrics, limits=limits)


def write_run_report(
    run: Run,
    settings: Settings,
    model: Model,
    table: pd.DataFrame,
    explanations: Explanations | None,
    curves: Figure,
    cohort: Cohort,
) -> None:
    """`table` is the prediction table, with the observed concepts if there are any."""
    task, metrics, points = model.schema.task, run.metrics, run.fold(0) / "latent.parquet"
    rows = table if explanations is None else _explained_rows(table, explanations)
    views = [_read(run.fold(fold) / "views.json") for fold in range(settings.folds)]
    shown = notable(case_rows(rows, task), task)
    content = _explained(model.schema, table, shown, explanations)
    anchors = {case: rule for own in views for case, rule in own.get("anchors", {}).items()}
    for patient in content["patients"]:
        patient["anchor"] = anchors.get(patient["row"]["id"])
        own = saving.load(run.fold(patient["row"]["fold"]) / "model")
        patient |= _from_model(own, Collator(cohort, own.schema), patient)
    if views[0]:
        content["views"] = _table_views(model, saving.load(run.fold(0) / "model").schema, views)
    if probe := _read(run.fold(0) / "probe.json"):
        content["probe"] = _probe(probe, task)
    if points.exists():
        content["latent"] = _image(figures.latent(pd.read_parquet(points), task))
    if model.forecasts_concepts and not table["exact"].all():
        last = table["hour"][table["exact"]].max()
        count = f"The forecasts of {(~table['exact']).sum()} hours"
        content["unverified"] = (
            f"Forecasts after hour {last}" if last < table["hour"].max() else count
        )
    headline = headline_rows(table, task)
    page = TEMPLATES.get_template("run.html").render(
        settings=settings,
        model=model,
        metrics=metrics,
        caveats=list(wording.caveats(metrics)),
        limits=list(wording.organ_limits(task)),
        curves=_image(curves),
        confusion=headline.groupby(["label", "prediction"]).size().to_dict(),
        **content,
    )
    write_text(run.report, page)


def write_explanation_report(
    folder: Path,
    model: Model,
    table: pd.DataFrame,
    explanations: Explanations,
    collator: Collator,
    every_case: bool,
) -> None:
    rows = _explained_rows(table, explanations)
    shown = rows.assign(reason="") if every_case else notable(rows, model.schema.task)
    content = _explained(model.schema, table, shown.head(MOST_PATIENT_PAGES), explanations)
    for patient in content["patients"]:
        patient |= _from_model(model, collator, patient)
    page = TEMPLATES.get_template("explanation.html").render(
        model=model,
        limits=list(wording.organ_limits(model.schema.task)),
        **content,
    )
    write_text(folder / "report.html", page)


def _explained_rows(table: pd.DataFrame, explanations: Explanations) -> pd.DataFrame:
    return table.merge(explanations.cases.filter(["id", "hour"]))


def _explained(
    schema: Schema, table: pd.DataFrame, shown: pd.DataFrame, explanations: Explanations | None
) -> dict[str, Any]:
    task, patients = schema.task, []
    for row in shown.to_dict("records"):
        about = task.classes[1] if len(task.classes) == 2 else row["prediction"]
        patients.append({"row": row, "risk": row[f"p_{about}"], "images": []})
        if task.hourly:
            course = figures.course(table[table["id"] == row["id"]], task, row["hour"])
            patients[-1]["images"].append(_image(course))
    if explanations is None:
        return {"checks": {}, "patients": patients}
    checks, cases = explanations.summary(), explanations.cases.set_index("id")
    told = explanations.told(SENTENCES_SHOWN)
    fits = explanations.checks[explanations.checks["check"] == "surrogate_r2"]
    for patient in patients:
        case = patient["row"]["id"]
        own = told[told["id"] == case]
        patient["case"] = cases.loc[case]
        patient["told"] = {m: own[own["method"] == m].to_dict("records") for m in checks}
        patient["fits"] = dict(fits[fits["id"] == case][["method", "value"]].to_numpy())
        patient["images"] += [_image(draw()) for _, draw in case_panels(schema, explanations, case)]
    overview = []
    for method, found in checks.items():
        title = marked(METHODS[method].title, verdict(found))
        if found["scale"] and len(cases) > 1:
            overview.append(
                figures.importance(explanations.importance(method), found["scale"], title)
            )
            if not schema.series and len(task.classes) == 2:
                factors = explanations.factors[explanations.factors["method"] == method]
                overview.append(table_figures.beeswarm(factors, title))
    return {
        "checks": checks,
        "patients": patients,
        "importance": list(map(_image, overview)),
        "told": told,
    }


def _from_model(model: Model, collator: Collator, patient: dict[str, Any]) -> dict[str, Any]:
    """What only the patient's own model can say: its response to each organ, or its path."""
    row, task = patient["row"], model.schema.task
    batch = collator[np.flatnonzero(collator.cohort.ids == row["id"])]
    if model.forecasts_concepts:
        organs = (concept for concept in task.concepts if concept.assessable)
        risks = {c.label: float(what_if(model, batch, c.name)[0, row["hour"]]) for c in organs}
        return {"what_if": risks}
    if isinstance(model, Tree) and task.kind == "table":
        path = rules.path(model, batch.static[0].numpy())
        picture = _image(table_figures.tree(rules.outline(model), path["nodes"]))
        return {"path": path, "images": [*patient["images"], picture]}
    return {}


def _table_views(model: Model, first: Schema, views: list[dict[str, Any]]) -> dict[str, Any]:
    """Importance is the mean over the folds. Curves and the surrogate are the first fold's."""
    rows = pd.DataFrame([row for own in views for row in own["importance"]]).dropna(axis=1)
    mean = (rows.groupby("label").sum() / len(views)).reset_index().to_dict("records")
    surrogate = views[0]["surrogate"]
    return {
        "importance": _image(table_figures.importance(mean)),
        "effects": _image(table_figures.effects(views[0], first)),
        "tree": _image(table_figures.tree(rules.outline(model)))
        if isinstance(model, Tree)
        else None,
        "surrogate": surrogate and _image(table_figures.tree(surrogate["outline"])),
        "fidelity": surrogate and surrogate["fidelity"],
    }


def _probe(probe: dict[str, Any], task: Task) -> dict[str, Any]:
    points = pd.DataFrame(probe["points"])
    clusters = [
        (
            number,
            wording.counts(own["label"].value_counts().to_dict()),
            (own["label"] != own["prediction"]).sum(),
        )
        for number, own in points.groupby("cluster")
    ]
    return probe | {"image": _image(figures.probe(points, task)), "clusters": clusters}


def _read(file: Path) -> dict[str, Any]:
    return json.loads(file.read_text()) if file.exists() else {}


def _image(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(render(figure, "svg")).decode()
