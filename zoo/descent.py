"""Rows down trees to their leaves: one loop, which Numba compiles when there are many rows."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import torch

COMPILED_FROM = 4000
"""Rows x trees. Fewer are done before Numba would have loaded."""
ROWS_PER_TASK = 1 << 14
"""Each tree is read once for so many rows, and stays in the processor's cache meanwhile."""
ROWS_AT_ONCE = 64


def leaf_sums(rows: np.ndarray, roots: np.ndarray, *nodes: np.ndarray) -> np.ndarray:
    """[row, score], where `nodes` are the branches, channels, thresholds and values of `Trees`."""
    is_worthwhile = len(rows) * len(roots) >= COMPILED_FROM or _compiled.cache_info().currsize
    descend = _compiled() if is_worthwhile else _descend
    branches, channel, threshold, value = nodes
    # Unsigned indices spare the compiled loop a test for negative ones.
    roots, branches, channel = (x.view(np.uint32) for x in (roots, branches, channel))
    rows, sums = np.ascontiguousarray(rows), np.zeros((len(rows), value.shape[1]))

    def task(start: int) -> None:
        own = slice(start, start + ROWS_PER_TASK)
        descend(rows[own], roots, branches, channel, threshold, value, sums[own])

    if len(rows) <= ROWS_PER_TASK:
        task(0)
    else:
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list(pool.map(task, range(0, len(rows), ROWS_PER_TASK)))
    return sums


@cache
def _compiled() -> Callable[..., None]:
    import numba

    return numba.njit(_descend, nogil=True, cache=True)


def _descend(
    rows: np.ndarray,
    roots: np.ndarray,
    branches: np.ndarray,
    channel: np.ndarray,
    threshold: np.ndarray,
    value: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Rows step down together, so that the processor has no branch to guess or load to await."""
    places = np.empty(ROWS_AT_ONCE, np.uint32)
    for root in roots:
        for start in range(0, len(rows), ROWS_AT_ONCE):
            some, own = rows[start : start + ROWS_AT_ONCE], sums[start : start + ROWS_AT_ONCE]
            places[:], moved = root, True
            while moved:
                moved = False
                for i in range(len(some)):
                    node = places[i]
                    places[i] = branches[node, np.uint8(some[i, channel[node]] > threshold[node])]
                    moved |= places[i] != node
            for score in range(value.shape[1]):
                for i in range(len(some)):
                    own[i, score] += value[places[i], score]
