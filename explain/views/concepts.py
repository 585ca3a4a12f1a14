"""What a concept model's prediction table says about its concepts."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torchmetrics.functional.classification import binary_auroc

from datamodules.core.task import Task
from zoo.core.model import Model
from zoo.sofa_concept import SofaConcept

BYPASS_SHARE = 0.9
FIRST_DAY_HOUR = 23


def assessable(task: Task) -> list[str]:
    return [concept.name for concept in task.concepts if concept.assessable]


def columns(table: pd.DataFrame, prefix: str, task: Task) -> np.ndarray:
    """[row, assessable concept]"""
    return table[[f"{prefix}_{name}" for name in assessable(task)]].to_numpy(np.float64)


def relevance(table: pd.DataFrame, task: Task) -> np.ndarray:
    return columns(table, "contribution", task) / columns(table, "sofa", task)


def bypass(concepts: np.ndarray, weights: np.ndarray, events: pd.Series) -> dict[str, Any]:
    """How much of the AUROC is left when the concepts are spoilt and the relevance is kept."""

    def auroc(values: np.ndarray) -> float:
        return _auroc((weights * values).sum(1), events)

    own, constant = auroc(concepts), auroc(concepts.mean(0))
    kept = (constant - 0.5) / (own - 0.5) if own > 0.5 else float("nan")
    return {
        "auroc": own,
        "auroc_shuffled_concepts": auroc(np.random.default_rng(0).permutation(concepts)),
        "auroc_constant_concepts": constant,
        "kept_by_constant_concepts": kept,
        "carried_by_attention": bool(kept > BYPASS_SHARE),
    }


def _auroc(scores: np.ndarray, events: pd.Series) -> float:
    # Outside [0, 1] torchmetrics takes a sigmoid, which would tie the large scores.
    ranks = pd.Series(scores).rank(pct=True)
    return float(binary_auroc(torch.tensor(ranks.to_numpy()), torch.tensor(events.to_numpy())))


def shares(contributions: pd.DataFrame, risks: pd.Series) -> dict[str, dict[str, float]]:
    """Each column's mean, and how often it is the largest in the fifth of rows at most risk."""
    largest = contributions.loc[risks.nlargest(max(len(risks) // 5, 1)).index].idxmax(axis=1)
    return {
        str(name): {
            "mean_contribution": float(own.mean()),
            "largest_in_top_fifth": float((largest == name).mean()),
        }
        for name, own in contributions.items()
    }


def summarise(table: pd.DataFrame, model: Model) -> dict[str, Any]:
    """`table` comes from `Cohort.with_observed`. Only exact targets score a forecast."""
    task = model.task
    verified, rows = table[table["exact"]], task.scored_rows(table)
    periods = {"": verified, "_first_day": verified[verified["hour"] == FIRST_DAY_HOUR]}
    parts = pd.DataFrame(columns(rows, "contribution", task), rows.index, assessable(task))
    organs = shares(parts, rows[f"p_{task.classes[-1]}"])
    for name in organs if model.forecasts else ():
        for suffix, part in periods.items():
            for key, guess in {"rmse": "sofa", "persistence_rmse": "past"}.items():
                errors = part[f"{guess}_{name}"] - part[f"observed_{name}"]
                organs[name][key + suffix] = float((errors**2).mean() ** 0.5)
    total, events = (
        np.nansum(columns(rows, "past", task), axis=1),
        rows["label"] == task.classes[-1],
    )
    found = {"organs": organs, "total_sofa_auroc": _auroc(total, events)}
    if not isinstance(model, SofaConcept):
        return found
    return found | {"bypass": bypass(columns(rows, "sofa", task), relevance(rows, task), events)}
