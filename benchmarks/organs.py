"""Whether concept models name the right organ, from finished runs.

Each figure is about the fifth of the test stays at most risk, and a stay that is scored at every
hour stands at its hour of highest risk.
"""

from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import pandas as pd
import torch

from benchmarks.race import Row
from datamodules.core.cohort import Cohort
from datamodules.core.collate import Collator
from datamodules.icu.simulator import simulate
from explain.views import concepts
from explain.views.what_if import what_if
from wardlight import Run
from wardlight.config.compose import configure
from wardlight.run import sources
from zoo import saving
from zoo.core.model import Model
from zoo.core.predictions import case_rows
from zoo.sofa_concept import SofaConcept

LAST_HOURS = 3
"""Of a simulated death, in which the planted organ must be named."""


def measure(*folders: Path) -> Iterator[Row]:
    """Each run's own figures, then how often two runs of one model name the same organ."""
    runs = [(Run(folder), saving.load(folder / "model")) for folder in folders]
    for run, model in runs:
        yield from _own_figures(run, model)
    for (first, model), (second, other) in combinations(runs, 2):
        if (model.name, model.task) == (other.name, other.task):
            rows = _riskiest(first, model)
            same = rows[["id", "hour"]].merge(second.predictions)
            agreement = (_named(rows, model) == _named(same, model)).mean()
            name = f"{first.folder.name} and {second.folder.name}"
            yield {"name": name, "same_organ": float(agreement)}


def _own_figures(run: Run, model: Model) -> Iterator[Row]:
    cohort = sources.cohorts(configure({"config": str(run.folder / "config.yaml")}).data)[-1]
    rows, metrics, name = _riskiest(run, model), run.metrics, run.folder.name
    named = _named(rows, model)
    found: Row = {"name": name} | {k: metrics["test"][k]["value"] for k in ("auroc", "auprc")}
    found["as_what_if"] = float((named == _by_what_if(run, rows, cohort)).mean())
    if isinstance(model, SofaConcept):
        found["largest_relevance"] = float(concepts.relevance(run.predictions, model.task).max())
    if cohort.simulated:
        found["planted"] = planted_share(run.predictions, simulate(len(cohort)).planted)
    yield found | {"shares": named.value_counts(normalize=True).round(3).to_dict()}
    for organ, own in metrics["concepts"]["organs"].items() if model.forecasts else ():
        yield {"name": f"{name} {organ}", "rmse": own["rmse"], "no_change": own["persistence_rmse"]}


def planted_share(table: pd.DataFrame, planted: pd.Series) -> float:
    """Of the deaths in a prediction table, those whose largest contribution is the planted one."""
    dying = table[table["id"].isin(planted.index)].groupby("id").tail(LAST_HOURS)
    parts = dying.set_index("id").filter(regex="^contribution_(?!base)").groupby("id").mean()
    named = parts.idxmax(axis=1).str.removeprefix("contribution_")
    return float((named == planted[named.index]).mean())


def _riskiest(run: Run, model: Model) -> pd.DataFrame:
    rows = case_rows(run.predictions, model.task)
    return rows.nlargest(len(rows) // 5, f"p_{model.task.classes[-1]}").reset_index(drop=True)


def _named(rows: pd.DataFrame, model: Model) -> pd.Series:
    parts = concepts.columns(rows, "contribution", model.task)
    return pd.DataFrame(parts, columns=concepts.assessable(model.task)).idxmax(axis=1)


def _by_what_if(run: Run, rows: pd.DataFrame, cohort: Cohort) -> pd.Series:
    """The organ whose reference lowers the risk most, by the model that the stay was tested on."""
    risks = []
    for number, own in rows.groupby("fold"):
        model = saving.load(run.fold(int(str(number))) / "model")
        cases = pd.Index(cohort.ids).get_indexer(pd.Index(own["id"]))
        batch = Collator(cohort, model.schema)[cases]
        at = torch.arange(len(own)), torch.tensor(own["hour"].to_numpy(int))
        organs = concepts.assessable(model.task)
        risks.append(pd.DataFrame({o: what_if(model, batch, o)[at] for o in organs}, own.index))
    return pd.concat(risks).sort_index().idxmin(axis=1)
