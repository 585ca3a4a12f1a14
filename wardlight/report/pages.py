"""Results -> what the templates show."""

import base64
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, select_autoescape
from matplotlib.figure import Figure

from datamodules.schema import Schema
from datamodules.storage import write_text
from explain import figures
from explain.cases import notable
from explain.catalogue import METHODS
from explain.checks import marked, verdict
from explain.results import Explanations
from explain.style import render
from wardlight.report import wording
from wardlight.runs import Run
from wardlight.settings import Settings
from zoo.model import Model
from zoo.predictions import case_rows

SENTENCES_SHOWN = 4
MOST_PATIENT_PAGES = 24

TEMPLATES = Environment(
    loader=PackageLoader("wardlight.report"),
    autoescape=select_autoescape(),
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {"number": wording.number, "interval": wording.interval}
TEMPLATES.globals |= {"SCORES": wording.SCORES, "VERDICTS": wording.VERDICTS, "METHODS": METHODS}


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
) -> None:
    """`table` is the prediction table, with the observed concepts."""
    task, metrics, points = model.schema.task, run.metrics, run.fold(0) / "latent.parquet"
    rows = table
    if explanations is not None:
        rows = table.merge(explanations.cases[["id", "hour"]])
    unverified = table["hour"][~table["exact"]]
    page = TEMPLATES.get_template("run.html").render(
        settings=settings,
        model=model,
        metrics=metrics,
        caveats=list(wording.caveats(metrics)),
        limits=list(wording.organ_limits(task)),
        last_verified=table["hour"][table["exact"]].max(),
        unverified=len(unverified),
        last_hour=table["hour"].max(),
        curves=_image(curves),
        latent=_image(figures.latent(pd.read_parquet(points), task)) if points.exists() else None,
        **_explained(model.schema, table, notable(case_rows(rows, task), task), explanations),
    )
    write_text(run.report, page)


def write_explanation_report(
    folder: Path, model: Model, table: pd.DataFrame, explanations: Explanations, every_case: bool
) -> None:
    rows = table.merge(explanations.cases[["id", "hour"]])
    shown = rows.assign(reason="Case") if every_case else notable(rows, model.schema.task)
    page = TEMPLATES.get_template("explanation.html").render(
        model=model,
        limits=list(wording.organ_limits(model.schema.task)),
        **_explained(model.schema, table, shown.head(MOST_PATIENT_PAGES), explanations),
    )
    write_text(folder / "report.html", page)


def _explained(
    schema: Schema, table: pd.DataFrame, shown: pd.DataFrame, explanations: Explanations | None
) -> dict[str, Any]:
    checks = {} if explanations is None else explanations.summary()
    patients = [
        {
            "row": row,
            "risk": row[f"p_{schema.task.classes[-1]}"],
            "course": _image(
                figures.course(table[table["id"] == row["id"]], schema.task, row["hour"])
            ),
        }
        for row in shown.to_dict("records")
    ]
    if explanations is None:
        return {"checks": checks, "patients": patients}
    told, cases = explanations.told(SENTENCES_SHOWN), explanations.cases.set_index("id")
    fits = explanations.checks[explanations.checks["check"] == "surrogate_r2"]
    for patient in patients:
        case = patient["row"]["id"]
        own = told[told["id"] == case]
        patient["case"] = cases.loc[case]
        patient["told"] = {m: own[own["method"] == m].to_dict("records") for m in checks}
        patient["fits"] = dict(fits[fits["id"] == case][["method", "value"]].to_numpy())
        patient["heat"] = next(_heats(explanations, checks, schema, case), None)
    importance = [
        figures.importance(
            explanations.importance(method),
            found["scale"],
            marked(METHODS[method].title, verdict(found)),
        )
        for method, found in checks.items()
        if found["scale"] and len(cases) > 1
    ]
    return {
        "checks": checks,
        "patients": patients,
        "importance": [_image(figure) for figure in importance],
        "told": told,
    }


def _heats(
    explanations: Explanations, checks: dict[str, Any], schema: Schema, case: str
) -> Iterator[str]:
    for method, found in checks.items():
        if len(cells := explanations.cells(case, method)):
            title = f"{METHODS[method].title}: the effect of each value (red raises the estimate)"
            yield _image(figures.heat(cells, schema, marked(title, verdict(found, "hours"))))


def _image(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(render(figure, "svg")).decode()
