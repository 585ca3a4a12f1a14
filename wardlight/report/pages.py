"""Results -> the run's report and the model card."""

import html
from functools import cache, partial
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, select_autoescape

from datamodules.core.cohort import Cohort
from datamodules.icu.sofa import organ_limits
from datamodules.io.storage import write_text
from explain.checks.marks import MEASURES, TRAINING
from explain.methods.catalogue import title_of
from explain.results import Explanations
from wardlight.config.settings import Settings
from wardlight.inference.carried import average
from wardlight.inference.coverage import assessed
from wardlight.report import flow, overview, plots, wording
from wardlight.report.gallery import Gallery
from wardlight.report.patient.pages import Pages
from wardlight.run.folder import Run
from wardlight.scoring.characteristics import MOST_FEATURES
from wardlight.scoring.scores import RESAMPLES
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
    "share": wording.share,
    "as_text": partial(html.escape, quote=False),
    "thousands": "{:,}".format,
}
TEMPLATES.globals |= {
    "score_title": wording.score_title,
    "VERDICTS": wording.VERDICTS,
    "title_of": title_of,
    "MEASURES": MEASURES,
    "MOST_FEATURES": MOST_FEATURES,
    "RESAMPLES": RESAMPLES,
    "TRAINING": TRAINING,
}


def model_card(model: Model, metrics: dict[str, Any], command: str) -> str:
    limits = [*wording.caveats(metrics), *organ_limits(model.task)]
    inputs = {feature.label for feature in model.schema.static}  # the card travels with the model
    metrics = metrics | {
        "subgroups": {k: v for k, v in metrics["subgroups"].items() if k in inputs}
    }
    card = TEMPLATES.get_template("card.md")
    return card.render(model=model, metrics=metrics, limits=limits, command=command)


def write_run_report(
    run: Run,
    settings: Settings,
    table: pd.DataFrame,
    explanations: Explanations | None,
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
    curves = plots.scores(task.scored_rows(table), task, metrics["calibration_curve"])
    content: dict[str, Any] = {"curves": gallery.add("scores", curves, "Curves of the scores")}
    diagram = flow.diagram(metrics["cohort"]["flow"], task)
    content["flow"] = gallery.add("flow", diagram, "The flow of participants")
    content["gaps"] = _gaps(metrics["cohort"])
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
        cases=metrics["cohort"]["flow"]["unit"],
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


def _gaps(cohort: dict[str, Any]) -> list[dict[str, Any]]:
    """The features that lack any value, those that most cases lack first."""

    def worst(row: dict[str, Any]) -> tuple[float, float]:
        return max(
            (row[part]["cases"], row[part]["steps"] or 0) for part in cohort["flow"]["parts"]
        )

    return sorted((row for row in cohort["missingness"] if any(worst(row))), key=worst)[::-1]


def explained_rows(table: pd.DataFrame, explanations: Explanations) -> pd.DataFrame:
    return table.merge(explanations.cases.filter(["id", "hour"]))
