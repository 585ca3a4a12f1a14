"""Results -> the run's report and the model card."""

import html
from functools import cache, partial
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, select_autoescape
from matplotlib.figure import Figure

from datamodules.core.cohort import Cohort
from datamodules.icu.sofa import organ_limits
from datamodules.io.storage import write_text
from explain.checks.marks import MEASURES
from explain.methods.catalogue import title_of
from explain.results import Explanations
from wardlight.config.settings import Settings
from wardlight.inference.coverage import assessed
from wardlight.report import overview, wording
from wardlight.report.gallery import Gallery
from wardlight.report.patient.carried import average
from wardlight.report.patient.pages import Pages
from wardlight.run.folder import Run
from zoo import saving
from zoo.core.model import Model
from zoo.core.predictions import case_rows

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
    pages = Pages(table, task, cohort, explanations, gallery, average(table, task))
    rows = table if explanations is None else explained_rows(table, explanations)
    pages.show(case_rows(rows, task), of_fold)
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


def explained_rows(table: pd.DataFrame, explanations: Explanations) -> pd.DataFrame:
    return table.merge(explanations.cases.filter(["id", "hour"]))
