"""A comparison, as tables, as text and as a folder."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from datamodules.io.storage import write_table, write_text
from wardlight.comparison import figures, paired, reliance
from wardlight.comparison.sides import Lineup
from wardlight.report.gallery import Gallery
from wardlight.report.pages import TEMPLATES
from wardlight.report.wording import interval, number, score_title
from wardlight.run.folder import claim
from zoo.core.model import outcome_of

LATEX = {char: "\\" + char for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}",
    "²": "$^2$", "–": "--",
}  # fmt: skip


@dataclass(repr=False, eq=False)
class Comparison:
    """What `wardlight.compare` returns. It displays itself in a notebook, and prints as a table."""

    lineup: Lineup
    table: pd.DataFrame
    """`run`, `metric`, `value`, `low`, `high`; against the first run `difference`,
    `difference_low`, `difference_high`; the number of `seeds` pooled, and their `seed_sd`."""

    @classmethod
    def of(cls, lineup: Lineup) -> Comparison:
        return cls(lineup, paired.compared(lineup))

    @property
    def headline(self) -> pd.DataFrame:
        """The rows of `table` for the main score: one for each side."""
        return self.table[self.table["metric"] == paired.headline(self.lineup)]

    @cached_property
    def subgroups(self) -> pd.DataFrame:
        """`headline` in each `group` of each `feature`, with its number of `patients`."""
        return paired.by_subgroup(self.lineup)

    @cached_property
    def importance(self) -> pd.DataFrame:
        """Each `feature`'s `share` of the attribution, for each `run` that was explained."""
        return reliance.shares(self.lineup.sides)

    @property
    def agreement(self) -> pd.DataFrame:
        """How alike each pair of sides ranks the features."""
        return reliance.agreement(self.importance)

    @property
    def notes(self) -> list[str]:
        """What a reader must know before trusting the table."""
        task, notes = self.lineup.task, list(dict.fromkeys(self.lineup.notes))
        if task.target_type == "number" and paired.headline(self.lineup) == "auroc":
            median = outcome_of(task).show(float(np.median(task.distribution.knots)))
            notes.append(f"AUROC is for {task.outcome} above its training median, {median}.")
        return notes

    def plot(self) -> Figure:
        """The sides' curves, overlaid."""
        return figures.curves(self.lineup)

    def to_latex(self) -> str:
        """A `tabular` for the booktabs package."""
        lines = [r"\begin{tabular}{llcc}", r"\toprule", _latex_row(*self._heads())]
        for _, rows in self.table.groupby("metric", sort=False):
            lines += [r"\midrule", *(_latex_row(*cells) for cells in _cells(rows))]
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])

    def save(self, out: str | os.PathLike[str]) -> None:
        """Write the report, the tables and the figures to a new folder."""
        tables = {"comparison": self.table, "subgroups": self.subgroups}
        tables |= {"importance": self.importance}
        drawn = {"differences": figures.differences(self.headline), "curves": self.plot()}
        if len(self.importance):
            drawn["importance"] = figures.reliance(self.importance, list(self.headline["run"]))
        folder = claim(Path(out).expanduser())
        for name, table in tables.items():
            if len(table):
                write_table(folder / f"{name}.csv", table)
        write_text(folder / "comparison.tex", self.to_latex())
        gallery = Gallery(folder)
        images = {name: gallery.add(name, own, f"The sides' {name}") for name, own in drawn.items()}
        write_text(folder / "report.html", self._render("report.html", images=images))

    def _heads(self) -> list[str]:
        first = self.lineup.sides[0].name
        return ["Score", "Run", "Value (95% interval)", f"Difference from {first}"]

    def _render(self, template: str, **more: Any) -> str:
        task, cases = self.lineup.task, self.lineup.cases
        rows = task.scored_rows(self.lineup.sides[0].tables[0])
        return TEMPLATES.get_template(f"comparison/{template}").render(
            comparison=self,
            task=task,
            heads=self._heads(),
            cells=_cells,
            cases=rows["id"].nunique(),
            patients=rows["id"].map(cases["patient"]).nunique() if "patient" in cases else None,
            top=reliance.TOP,
            **more,
        )

    def _repr_html_(self) -> str:
        return self._render("scores.html")

    def __repr__(self) -> str:
        rows = pd.DataFrame(_cells(self.headline), columns=self._heads())
        return "\n".join([rows.to_string(index=False), *self.notes])


def _cells(rows: pd.DataFrame) -> list[list[str]]:
    """One score's rows in words: its title on the first, and the side, value and difference."""
    found: list[list[str]] = []
    for row in rows.to_dict("records"):
        gap = {"value": row["difference"]} | {k: row[f"difference_{k}"] for k in ("low", "high")}
        spread = f", SD {number(row['seed_sd'])} over {row['seeds']} seeds" * (row["seeds"] > 1)
        title = "" if found else score_title(row["metric"])
        found.append([title, row["run"], interval(row) + spread, interval(gap)])
    return found


def _latex_row(*cells: str) -> str:
    text = [" ".join(cell.split()).translate(str.maketrans(LATEX)) for cell in cells]
    return re.sub(r"(?<=[ (])-(?=\d)", "$-$", " & ".join(text)) + r" \\"
