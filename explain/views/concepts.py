"""What a concept model's prediction table says about its concepts."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torchmetrics.functional.classification import binary_auroc

from datamodules.core.task import Task

BYPASS_SHARE = 0.9
FIRST_DAY_HOUR = 23


def assessable(task: Task) -> list[str]:
    return [concept.name for concept in task.concepts if concept.assessable]


def columns(table: pd.DataFrame, prefix: str, task: Task) -> np.ndarray:
    """[row, assessable concept]"""
    return table[[f"{prefix}_{name}" for name in assessable(task)]].to_numpy(np.float64)


def relevance(table: pd.DataFrame, task: Task) -> np.ndarray:
    return columns(table, "contribution", task) / columns(table, "sofa", task)


def bypass(table: pd.DataFrame, task: Task, seed: int = 0) -> dict[str, Any]:
    """How much of the AUROC is left when the concepts are spoilt and the relevance is kept."""
    rows = task.scored_rows(table)
    concepts, weights = columns(rows, "sofa", task), relevance(rows, task)
    events = torch.tensor((rows["label"] == task.classes[-1]).to_numpy())

    def auroc(values: np.ndarray) -> float:
        return float(binary_auroc(torch.tensor(-np.expm1(-(weights * values).sum(1))), events))

    own, constant = auroc(concepts), auroc(concepts.mean(0))
    kept = (constant - 0.5) / (own - 0.5) if own > 0.5 else float("nan")
    return {
        "auroc": own,
        "auroc_shuffled_concepts": auroc(np.random.default_rng(seed).permutation(concepts)),
        "auroc_constant_concepts": constant,
        "kept_by_constant_concepts": kept,
        "carried_by_attention": bool(kept > BYPASS_SHARE),
    }


def summarise(table: pd.DataFrame, task: Task) -> dict[str, Any]:
    """`table` comes from `Cohort.with_observed`. Only exact targets score a forecast."""
    verified, rows = table[table["exact"]], task.scored_rows(table)
    periods = {"": verified, "_first_day": verified[verified["hour"] == FIRST_DAY_HOUR]}
    riskiest = rows.nlargest(max(len(rows) // 5, 1), f"p_{task.classes[-1]}")
    is_additive = "contribution_base" in table
    largest = columns(riskiest, "contribution", task).argmax(1)
    organs = {}
    for i, name in enumerate(assessable(task)):
        organs[name] = {
            "mean_contribution": float(rows[f"contribution_{name}"].mean()),
            "largest_in_top_fifth": float(np.mean(largest == i)),
        }
        for suffix, part in periods.items():
            for key, guess in {"rmse": "sofa", "persistence_rmse": "past"}.items():
                errors = part[f"{guess}_{name}"] - part[f"observed_{name}"]
                organs[name][key + suffix] = float((errors**2).mean() ** 0.5)
    total = torch.tensor(np.nansum(columns(rows, "past", task), axis=1))
    events = torch.tensor((rows["label"] == task.classes[-1]).to_numpy())
    found = {"organs": organs, "total_sofa_auroc": float(binary_auroc(total / 24, events))}
    return found if is_additive else found | {"bypass": bypass(table, task)}
