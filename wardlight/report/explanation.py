"""The report on new cases."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from datamodules.core.cohort import Cohort
from datamodules.core.collate import Collator
from datamodules.icu.sofa import organ_limits
from datamodules.io.storage import write_text
from explain.results import Explanations
from explain.selection import notable
from wardlight.inference.coverage import assessed
from wardlight.report import overview
from wardlight.report.gallery import Gallery
from wardlight.report.pages import TEMPLATES, explained_rows
from wardlight.report.patients import Pages
from zoo.core.model import Model

MOST_PATIENT_PAGES = 24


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
    rows, pages = explained_rows(table, explanations), Pages(table, task, explanations, gallery)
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
