"""The checks that every explanation carries, case by case, and their verdict over a cohort.

Comprehensiveness is the fall in the estimate when the players ranked highest are left out, and
sufficiency is the fall when only they are kept (DeYoung et al. 2020). A faithful ranking has more
of the first, and less of the second, than a random one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import stdtrit
from torch import Tensor

from explain.checks.marks import MEASURES

FRACTIONS = (0.05, 0.1, 0.2, 0.35, 0.5)
FEWEST_CASES = 8
SMALLEST_TOTAL = 1e-4
"""Completeness error is relative to the total, or to this if the total is smaller."""


def faithfulness(
    evaluate: Callable[[Tensor], Tensor], whole: float, players: Tensor, scores: Tensor
) -> np.ndarray:
    """[ranking, (comprehensiveness, sufficiency)] for `scores` [ranking, player], highest first."""
    rank = scores.masked_fill(~players, -torch.inf).argsort(dim=1, descending=True, stable=True)
    sizes = (scores.new_tensor(FRACTIONS) * players.sum()).ceil()
    top = rank.argsort(1)[:, None] < sizes[:, None]
    keep = torch.stack([~top, top | ~players], dim=1)
    outputs = evaluate(keep.flatten(0, 2)).view(keep.shape[:3])
    return (whole - outputs.mean(2)).cpu().numpy()


def rank_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Spearman's, or NaN where either side has no order."""
    if len(first) < 3 or np.ptp(first) == 0 or np.ptp(second) == 0:
        return float("nan")
    return float(np.corrcoef(pd.Series(first).rank(), pd.Series(second).rank())[0, 1])


def summarise(checks: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """method -> its checks. Those of the values come first, and the other parts are nested."""
    summary: dict[str, dict[str, Any]] = {}
    for (method, part), rows in checks.groupby(["method", "part"], sort=False):
        table = rows.pivot(index="id", columns="check", values="value")
        entry = summary.setdefault(str(method), {})
        (entry if part == "value" else entry.setdefault(part, {})).update(_verdict(table))
    return summary


def _verdict(table: pd.DataFrame) -> dict[str, Any]:
    if "pointing" in table:
        return {"cases": len(table)} | {
            name: {"value": table[name].mean(), "chance": table[f"chance_{name}"].mean()}
            for name in MEASURES
        }
    entry: dict[str, Any] = {"cases": len(table), "beats_random": None}
    if "comprehensiveness" in table:
        for name, better in (("comprehensiveness", 1), ("sufficiency", -1)):
            own, random = table[name].dropna(), table[f"random_{name}"].dropna()
            gain = _mean_interval(better * (own - random))
            entry[name] = {"value": own.mean(), "random": random.mean(), "gain": gain}
        if len(own) >= FEWEST_CASES:
            gains = (entry[name]["gain"] for name in ("comprehensiveness", "sufficiency"))
            entry["beats_random"] = all(gain["low"] > 0 for gain in gains)
    for name, values in table.items():
        kind, _, other = str(name).partition(":")
        if other:
            entry.setdefault(kind, {})[other] = values.mean()
        elif kind == "completeness_error":
            entry[kind] = {"mean": values.mean(), "max": values.max()}
        elif not kind.endswith(("comprehensiveness", "sufficiency")):
            entry[kind] = values.mean()
    return entry


def _mean_interval(differences: pd.Series) -> dict[str, float]:
    """Student's 95% interval of paired differences."""
    mean, count = differences.mean(), len(differences)
    margin = stdtrit(count - 1, 0.975) * differences.std() / np.sqrt(count)
    return {"value": mean, "low": mean - margin, "high": mean + margin}


def verdict(summary: dict[str, Any], part: str = "value") -> bool | None:
    """Whether a part of one method's explanation beats random; None if too few cases tell."""
    found: bool | None = (summary if part == "value" else summary.get(part, {})).get("beats_random")
    return found


def marked(text: str, passed: bool | None) -> str:
    """Text that shows an explanation, with a mark unless it is known to beat a random ranking."""
    marks = {True: "", False: " [did not beat a random ranking]", None: " [too few cases to check]"}
    return text + marks[passed]
