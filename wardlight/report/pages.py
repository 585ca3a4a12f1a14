"""Results -> the run's report, the report on new cases, and the model card."""

import html
from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, select_autoescape
from matplotlib.figure import Figure

from datamodules.core.cohort import Cohort
from datamodules.core.collate import Collator
from datamodules.icu.sofa import organ_limits
from datamodules.io.storage import write_text
from explain.checks.marks import MEASURES
from explain.methods.catalogue import title_of
from explain.results import Explanations
from explain.selection import notable
from wardlight.config.settings import Settings
from wardlight.inference.coverage import assessed
from wardlight.report import overview, wording
from wardlight.report.gallery import Gallery
from wardlight.report.patients import Pages
from wardlight.run.folder import Run
from zoo import saving
from zoo.core.model import Model
from zoo.core.predictions import case_rows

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
    "as_text": partial(html.escape, quote=False),
    "thousands": "{:,}".format,
}
TEMPLATES.globals |= {
    "score_title": wording.score_title,
    "VERDICTS": wording.VERDICTS,
    "title_of": title_of,
    "MEASURES": MEASURES,
}


def model_card(model: Model, metrics: dict[str, Any], command: str) -> str:
    limits = [*wording.caveats(metrics), *organ_limits(model.task)]
    card = TEMPLATES.get_template("card.md")
    return card.render(model=model, metrics=metrics, limits=limits, command=command)


def write_run_report(
    run: Run,
    settings: Settings,
    table: pd.DataFrame,
    explanations: Explanations | None,
    curves: Figure,
    cohort: Cohort,
) -> None:
    """`table` is the prediction table, with the observed concepts if there are any."""
    model, metrics, gallery = (
        saving.load(run.folder / "model", settings.code),
        run.metrics,
        Gallery(run.folder),
    )
    task, folders = assessed(model.task, cohort), list(map(run.fold, range(settings.folds)))
    of_fold = cache(lambda number: saving.load(folders[number] / "model", settings.code))
    content: dict[str, Any] = {"curves": gallery.add("scores", curves, "Curves of the scores")}
    content["recordings"] = overview.recordings(table, gallery)
    content |= overview.explained(model.schema, explanations, gallery)
    content |= overview.views(of_fold(0), model, folders, gallery)
    pages = Pages(table, task, explanations, gallery)
    rows = table if explanations is None else _explained_rows(table, explanations)
    for row in notable(case_rows(rows, task), task).to_dict("records"):
        pages.add(row, own := of_fold(row["fold"]), Collator(cohort, own.schema))
    if model.concepts and not table["exact"].all():
        last = table["hour"][table["exact"]].max()
        count = f"The forecasts of {(~table['exact']).sum()} hours"
        content["unverified"] = (
            f"Forecasts after hour {last}" if last < table["hour"].max() else count
        )
    page = TEMPLATES.get_template("run.html").render(
        settings=settings,
        cases=cohort.layout.task.cases,
        model=model,
        task=task,
        metrics=metrics,
        caveats=list(wording.caveats(metrics)),
        limits=list(organ_limits(task)),
        confusion=model.outcome.grouped(task.scored_rows(table))
        .groupby(["label", "prediction"])
        .size()
        .to_dict(),
        pages=pages,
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
    remarks: Iterable[str],
) -> None:
    task, gallery = assessed(model.task, collator.cohort), Gallery(folder)
    rows, pages = _explained_rows(table, explanations), Pages(table, task, explanations, gallery)
    content = {"recordings": overview.recordings(_with_marks(table, collator.cohort), gallery)}
    shown = rows.assign(reason="") if every_case else notable(rows, task)
    for row in shown.head(MOST_PATIENT_PAGES).to_dict("records"):
        pages.add(row, model, collator)
    page = TEMPLATES.get_template("explanation.html").render(
        task=task,
        model=model,
        limits=[*remarks, *organ_limits(task)],
        pages=pages,
        **content,
        **overview.explained(model.schema, explanations, gallery),
        **overview.views(model, model, [folder], gallery),
    )
    write_text(folder / "report.html", page)


def _with_marks(table: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
    """New recordings need no marks, but any that they have are drawn."""
    if cohort.recordings is None or cohort.marks is None:
        return table
    marked = cohort.ids[cohort.marks.reshape(len(cohort), -1).any(1)]
    return table.assign(label=table["id"].isin(marked).map({True: "seizure"}))


def _explained_rows(table: pd.DataFrame, explanations: Explanations) -> pd.DataFrame:
    return table.merge(explanations.cases.filter(["id", "hour"]))
