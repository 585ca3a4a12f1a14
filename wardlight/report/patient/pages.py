"""A page for each explained patient, and the choice of those that come first."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from datamodules.core.cohort import Cohort
from datamodules.core.collate import Collator
from datamodules.core.task import Task
from explain.figures import table as table_figures
from explain.figures.hourly import course
from explain.kinds import case_panels
from explain.results import Explanations
from explain.selection import notable
from explain.views.what_if import what_if
from explain.wording import rules
from wardlight.report.gallery import Gallery
from wardlight.report.patient.opening import change_line, organ_line
from wardlight.report.patient.stay import Stay
from wardlight.report.patient.timeline import timeline
from zoo.core.model import Model, outcome_of
from zoo.tree import Tree

SENTENCES_SHOWN = 4
MOST_PAGES, MOST_DRAWN = 100, 24
STORIES = 3
PAGE_BYTES = 36_000
"""About what a long stay's timeline and sentences take of the report's size."""
NO_ROWS = pd.DataFrame({"feature": [], "step": [], "value": [], "attribution": [], "label": []})


class Pages:
    """`table` is the prediction table, and `task` has the organs that the data can assess.

    `average` is the cohort's own estimate, if it is known. All of `patients` can be picked. Those
    that have a `reason` come first, are printed, and get the figures that take long to draw.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        task: Task,
        cohort: Cohort,
        explanations: Explanations | None,
        gallery: Gallery,
        average: float | None,
    ) -> None:
        self.table, self.task, self.cohort, self.average = table, task, cohort, average
        self.explanations, self.gallery = explanations, gallery
        self.told = None if explanations is None else explanations.told(SENTENCES_SHOWN)
        self.patients: list[dict[str, Any]] = []
        self._positions = pd.Series(np.arange(len(cohort)), cohort.ids)

    def show(
        self, rows: pd.DataFrame, model_of: Callable[[Any], Model], asked: bool = False
    ) -> None:
        """`model_of` gives the model of a row's fold. The user may have `asked` for each row."""
        outcome = outcome_of(self.task)
        rows = rows.loc[outcome.ranking(rows).sort_values(ascending=False, kind="stable").index]
        first = rows[:MOST_DRAWN].assign(reason="Case") if asked else notable(rows, self.task)
        rest = rows.drop(first.index) if self.explanations else rows[:0]
        records = pd.concat([first, rest.assign(reason="")])[:MOST_PAGES].to_dict("records")
        pages = [self._page(row, model_of(row.get("fold"))) for row in records]
        if not asked:
            _vary(pages)
        self.patients = sorted(pages, key=lambda page: not page["reason"])
        self.gallery.room -= PAGE_BYTES * sum("timeline" in page for page in pages)
        for number, page in enumerate(self.patients, 1):
            if page["reason"]:
                self._draw(page, number)
        for key in ("estimate", "story", "id"):
            ranked = sorted(pages, key=lambda page: page[key], reverse=key == "estimate")
            for place, page in enumerate(ranked):
                page.setdefault("places", {})[key] = place

    def _page(self, row: dict[str, Any], model: Model) -> dict[str, Any]:
        case, outcome, factors, cells = row["id"], model.outcome, NO_ROWS, NO_ROWS
        page = {"id": case, "row": row, "reason": row["reason"], "model": model}
        page["estimate"] = estimate = float(outcome.ranking(pd.DataFrame([row])).iloc[0])
        page["estimated"], usual = outcome.estimated(row), self.average
        if (found := self.explanations) is not None and self.told is not None:
            own, methods = self.told[self.told["id"] == case], list(found.summary())
            fits = found.checks.query("check == 'surrogate_r2' and id == @case")
            page["case"], page["fits"] = (
                found.case(case),
                dict(fits[["method", "value"]].to_numpy()),
            )
            page["told"] = {m: own[own["method"] == m].to_dict("records") for m in methods}
            if not page["case"]["class"].startswith("sofa_") and "since" not in page["case"]:
                factors, cells = found.factors_of(case, methods[0]), found.cells(case, methods[0])
                factors, cells = (part[part["aspect"] == "value"] for part in (factors, cells))
                usual = page["case"]["baseline_estimate"] if usual is None else usual
        page["is_raised"] = usual is None or estimate > usual
        raising = factors[factors["attribution"] > 0]["label"]
        page["story"] = next(iter(raising), "") if page["is_raised"] else ""
        if "label" in row:
            page["happened"] = outcome.happened(row) + self._event_time(row)
        if "hour" in row:
            page["batch"] = batch = Collator(self.cohort, model.schema)[[self._positions[case]]]
            readings = pd.DataFrame(
                batch.series[0].numpy(), columns=[f.name for f in model.schema.series]
            )
            hours = self.table[self.table["id"] == case].set_index("hour", drop=False)
            stay = Stay(model, self.task, readings, hours, row["hour"], factors, cells)
            page["lines"] = [organ_line(stay, page["is_raised"]), change_line(stay)]
            page["timeline"], page["course"] = timeline(stay, self.average), hours
            if stay.leading and page["is_raised"]:
                page["story"] = stay.organs[stay.leading]
        return page

    def _event_time(self, row: dict[str, Any]) -> str:
        """Someone with no event within the horizon may still have had it later."""
        times = self.cohort.event_time
        time = np.nan if times is None else times[self._positions[row["id"]]]
        if np.isnan(time) or self.task.target_type != "classes":
            return ""
        is_later = row["label"] != self.task.classes[-1]
        return f"{'; it came later' * is_later}, at hour {int(time)}"

    def _draw(self, page: dict[str, Any], number: int) -> None:
        model, row, drawn = page["model"], page["row"], {}
        if model.concepts:
            drawn["course"] = course(page["course"], self.task, row["hour"])
            page["what_if"] = {
                c.label: float(what_if(model, page["batch"], c.name)[0, row["hour"]])
                for c in self.task.concepts
                if c.assessable
            }
        if self.explanations is not None:
            drawn |= {
                name: draw() for name, draw in case_panels(model, self.explanations, row["id"])
            }
        if isinstance(model, Tree) and not model.schema.series:
            batch = Collator(self.cohort, model.schema)[[self._positions[row["id"]]]]
            page["path"] = rules.path(model, batch.static[0].numpy())
            drawn["path"] = table_figures.tree(rules.outline(model), page["path"]["nodes"])
        page["images"] = [
            self.gallery.add(f"patient-{number}-{name}", figure, f"This case's {name} picture")
            for name, figure in drawn.items()
        ]


def _vary(pages: list[dict[str, Any]]) -> None:
    """A high estimate that repeats a story gives way to the next that tells another."""
    leading = pages[0]["reason"]
    top = [page for page in pages if page["reason"] == leading][:STORIES]
    spare = [page for page in pages if not page["reason"] and page["is_raised"] and page["story"]]
    told = set[str]()
    for page in top:
        other = next((p for p in spare if p["story"] not in told | {t["story"] for t in top}), None)
        if page["story"] in told and other is not None and pages[0]["model"].outcome.width == 1:
            page["reason"], other["reason"] = "", "High, for another reason"
            first, second = ([p["id"] for p in pages].index(own["id"]) for own in (page, other))
            pages[first], pages[second], page = other, page, other
        told.add(page["story"])
