"""Time two ways to the same answer, in turns, with ours at the lower error."""

import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

ROUNDS = 3
Row = dict[str, Any]


def errors(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """[case] the distance from the truth, relative to the truth's length."""
    found, truth = (x.reshape(len(x), -1) for x in (found, truth))
    return np.linalg.norm(found - truth, axis=1) / np.linalg.norm(truth, axis=1)


def race(
    name: str,
    peer: str,
    target: float | None,
    ours: Callable[[], np.ndarray],
    theirs: Callable[[int], np.ndarray],
    budgets: Iterable[int],
    truth: np.ndarray,
    pooled: Callable[[np.ndarray], Any] = np.mean,
) -> Row:
    """The peer is timed at the last of its rising `budgets` at which it has not yet caught up."""
    own_error, budget, peer_error = float(pooled(errors(ours(), truth))), 0, 0.0
    for candidate in budgets:
        found = float(pooled(errors(theirs(candidate), truth)))
        if budget and found < own_error:
            break
        budget, peer_error = candidate, found
    seconds = np.median(
        [[_time(ours), _time(lambda: theirs(budget))] for _ in range(ROUNDS)], axis=0
    )
    quality = {"ours_error": own_error, "peer_error": peer_error, "peer_budget": budget}
    return row(name, peer, target, seconds[0], seconds[1], **quality)


def row(name: str, peer: str, target: float | None, ours: float, theirs: float, **more: Any) -> Row:
    times = {"ours_s": ours, "peer_s": theirs, "ratio": theirs / ours}
    return {"name": name, "peer": peer} | times | {"target": target} | more


def _time(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
