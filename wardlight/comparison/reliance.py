"""Whether the models rely on the same features, by the explanations that their runs kept."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import pandas as pd

from datamodules.core.task import ImageTask
from explain.results import Explanations
from wardlight.comparison.runs import FinishedRun
from wardlight.comparison.sides import Side

TOP = 5


def shares(sides: Sequence[Side]) -> pd.DataFrame:
    """`run`, `method`, whether it `beats_random`, `feature`, and its `share` of all attribution."""
    offered = Counter(method for side in sides for run in side.runs[:1] for method in _methods(run))
    tables = []
    for side in sides:
        if not (explained := [run for run in side.runs if _methods(run)]):
            continue
        # A method that passed its check comes first, and then the one that most sides have.
        own = _methods(explained[0])
        method = max(own, key=lambda name: (bool(own[name]), offered[name]))
        runs = [run for run in explained if method in _methods(run)]
        sizes = pd.concat(
            [
                Explanations.load(run.folder).importance(method)[["value", "measuring"]].sum(axis=1)
                for run in runs
            ],
            axis=1,
        ).fillna(0)
        share = (sizes / sizes.sum()).mean(axis=1).dropna().sort_values(ascending=False)
        verdict = min((_methods(run)[method] for run in runs), key=[False, None, True].index)
        tables += [(side.name, method, verdict, *pair) for pair in share.items()]
    return pd.DataFrame(tables, columns=["run", "method", "beats_random", "feature", "share"])


def _methods(run: FinishedRun) -> dict[str, bool | None]:
    """Those that give each feature an amount, with their verdicts."""
    # A place in one image has nothing to do with that place in another.
    checks = {} if isinstance(run.task, ImageTask) else run.metrics["checks"]
    return {name: found["beats_random"] for name, found in checks.items() if found["scale"]}


def agreement(shares: pd.DataFrame) -> pd.DataFrame:
    """For each pair of sides: Spearman's correlation, and how many of their `TOP` are shared."""
    sides = {
        name: own.set_index("feature")["share"] for name, own in shares.groupby("run", sort=False)
    }
    rows = []
    for (name, ours), (other, theirs) in combinations(sides.items(), 2):
        both = pd.concat([ours, theirs], axis=1).fillna(0)
        tops = [set(own[own > 0].index[:TOP]) for own in (ours, theirs)]
        rows.append((name, other, both.corr("spearman").iloc[0, 1], len(tops[0] & tops[1])))
    return pd.DataFrame(rows, columns=["run", "other", "rank_correlation", "shared_top"])
