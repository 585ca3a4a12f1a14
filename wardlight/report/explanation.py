"""The report on new cases."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from datamodules.core.cohort import Cohort
from datamodules.core.collate import Collator
from datamodules.icu.sofa import organ_limits
from datamodules.io.storage import write_text
from explain.results import Explanations
from wardlight.inference.coverage import assessed
from wardlight.report import overview
from wardlight.report.gallery import Gallery
from wardlight.report.pages import TEMPLATES, explained_rows
from wardlight.report.patient.pages import Pages
from zoo.core.model import Model


def write_explanation_report(
    folder: Path,
    model: Model,
    table: pd.DataFrame,
    explanations: Explanations,
    collator: Collator,
    every_case: bool,
    remarks: Iterable[str],
    average: float | None = None,
) -> None:
    task, gallery = assessed(model.task, collator.cohort), Gallery(folder)
    pages = Pages(table, task, collator.cohort, explanations, gallery, average)
    content = {"recordings": overview.recordings(_with_marks(table, collator.cohort), gallery)}
    pages.show(explained_rows(table, explanations), lambda _: model, asked=every_case)
    page = TEMPLATES.get_template("explanation.html").render(
        task=task,
        model=model,
        limits=[*remarks, *organ_limits(task)],
        pages=pages,
        borrowed=any(own.get("borrowed") for own in explanations.summary().values()),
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
