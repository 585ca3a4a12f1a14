"""Time two ways to the same answer, in turns, with ours at the lower error."""

import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

ROUNDS = 3
type Row = dict[str, Any]


def errors(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """[case] the distance from the truth, relative to the truth's length."""
    found, truth = (x.reshape(len(x), -1) for x in (found, truth))
    return np.linalg.norm(found - truth, axis=1) / np.linalg.norm(truth, axis=1).clip(1e-12)


def race(
    name: str,
    peer: str,
    target: float | None,
    ours: Callable[[], np.ndarray],
    theirs: Callable[[int], np.ndarray],
    budgets: Iterable[int],
    truth: np.ndarray,
) -> Row:
    """The peer is timed at the last of its rising `budgets` at which it has not yet caught up."""
    own_error, budget, peer_error = float(errors(ours(), truth).mean()), 0, 0.0
    for candidate in budgets:
        found = float(errors(theirs(candidate), truth).mean())
        if budget and found < own_error:
            break
        budget, peer_error = candidate, found
    seconds, _ = in_turns(ours, lambda: theirs(budget))
    quality = {"ours_error": own_error, "peer_error": peer_error, "peer_budget": budget}
    return row(name, peer, target, *seconds, **quality)


def scored(
    name: str,
    peer: str,
    target: float | None,
    ours: Callable[[], object],
    theirs: Callable[[], object],
    rounds: int = ROUNDS,
) -> Row:
    """For work whose two sides each return their own score."""
    seconds, (own, other) = in_turns(ours, theirs, rounds=rounds)
    return row(name, peer, target, *seconds, ours_score=own, peer_score=other)


def in_turns(*works: Callable[[], object], rounds: int = ROUNDS) -> tuple[list[float], list[Any]]:
    """The median seconds of each, and its last result."""
    seconds, results = np.zeros((rounds, len(works))), list[Any](works)
    for own in seconds:
        for side, work in enumerate(works):
            start = time.perf_counter()
            results[side] = work()
            own[side] = time.perf_counter() - start
    return np.median(seconds, axis=0).tolist(), results


def row(name: str, peer: str, target: float | None, ours: float, theirs: float, **more: Any) -> Row:
    times = {"ours_s": ours, "peer_s": theirs, "ratio": theirs / ours}
    return {"name": name, "peer": peer} | times | {"target": target} | more
