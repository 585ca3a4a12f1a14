"""Rows down trees to their leaves: one loop, which Numba compiles when there are many rows."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import torch

COMPILED_FROM = 4000
"""Rows x trees. Fewer are done before Numba would have loaded."""
PAIRS_PER_THREAD = 200_000
"""With fewer, a thread costs more than it saves."""
ROWS_AT_ONCE = 512


def leaf_sums(rows: np.ndarray, roots: np.ndarray, *nodes: np.ndarray) -> np.ndarray:
    """[row, score], where `nodes` are the branches, channels, thresholds and values of `Trees`."""
    pairs = len(rows) * len(roots)
    descend = _compiled() if pairs >= COMPILED_FROM or _compiled.cache_info().currsize else _descend
    branches, channel, threshold, value = nodes
    # Unsigned indices spare the compiled loop a test for negative ones.
    roots, branches, channel = (x.view(np.uint32) for x in (roots, branches, channel))
    rows, sums = np.ascontiguousarray(rows), np.zeros((len(rows), value.shape[1]))
    threads = max(1, min(torch.get_num_threads(), pairs // PAIRS_PER_THREAD))

    def task(some: np.ndarray, own: np.ndarray) -> None:
        descend(some, roots, branches, channel, threshold, value, own)

    if threads == 1:
        task(rows, sums)
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(task, np.array_split(rows, threads), np.array_split(sums, threads)))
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
    places, going = np.empty(ROWS_AT_ONCE, np.uint32), np.empty(ROWS_AT_ONCE, np.uint32)
    for root in roots:
        for start in range(0, len(rows), ROWS_AT_ONCE):
            some, own = rows[start : start + ROWS_AT_ONCE], sums[start : start + ROWS_AT_ONCE]
            count = np.uint64(len(some))
            for i in range(count):
                places[i], going[i] = root, i
            while count:
                still = np.uint64(0)
                for at in range(count):
                    row = going[at]
                    node = places[row]
                    side = np.uint8(some[row, channel[node]] > threshold[node])
                    places[row], going[still] = branches[node, side], row
                    still += np.uint64(places[row] != node)
                count = still
            for score in range(value.shape[1]):
                for i in range(len(some)):
                    own[i, score] += value[places[i], score]
