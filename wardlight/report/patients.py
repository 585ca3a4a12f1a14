"""What a report shows of single patients."""

from typing import Any

import numpy as np
import pandas as pd

from datamodules.core.collate import Collator
from datamodules.core.task import Task
from explain.figures import table as table_figures
from explain.figures.hourly import course
from explain.kinds import case_panels
from explain.results import Explanations
from explain.views.what_if import what_if
from explain.wording import rules
from wardlight.report.gallery import Gallery
from zoo.core.model import Model
from zoo.tree import Tree

SENTENCES_SHOWN = 4


class Pages:
    """`table` is the prediction table, and `task` has the organs that the data can assess."""

    def __init__(
        self, table: pd.DataFrame, task: Task, explanations: Explanations | None, gallery: Gallery
    ) -> None:
        self.table, self.task, self.explanations, self.gallery = table, task, explanations, gallery
        self.told = None if explanations is None else explanations.told(SENTENCES_SHOWN)
        self.patients: list[dict[str, Any]] = []

    def add(self, row: dict[str, Any], model: Model, collator: Collator) -> None:
        """`model` is the one that predicted this row."""
        task, case = self.task, row["id"]
        page = {"row": row, "outcome": model.outcome, "estimated": model.outcome.estimated(row)}
        drawn = {}
        if "hour" in row:
            drawn["course"] = course(self.table[self.table["id"] == case], task, row["hour"])
        if (found := self.explanations) is not None and self.told is not None:
            own = self.told[self.told["id"] == case]
            fits = found.checks.query("check == 'surrogate_r2'")
            page["case"] = found.case(case)
            page["told"] = {m: own[own["method"] == m].to_dict("records") for m in found.summary()}
            page["fits"] = dict(fits[fits["id"] == case][["method", "value"]].to_numpy())
            drawn |= {name: draw() for name, draw in case_panels(model, found, case)}
        batch = collator[np.flatnonzero(collator.cohort.ids == case)]
        if model.concepts:
            organs = (concept for concept in task.concepts if concept.assessable)
            page["what_if"] = {
                c.label: float(what_if(model, batch, c.name)[0, row["hour"]]) for c in organs
            }
        if isinstance(model, Tree) and not model.schema.series:
            page["path"] = rules.path(model, batch.static[0].numpy())
            drawn["path"] = table_figures.tree(rules.outline(model), page["path"]["nodes"])
        number = len(self.patients) + 1
        page["images"] = [
            self.gallery.add(f"patient-{number}-{name}", figure, f"This case's {name} picture")
            for name, figure in drawn.items()
        ]
        self.patients.append(page)
