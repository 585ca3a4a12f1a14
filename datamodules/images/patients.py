"""Which images must stay on one side of the split."""

import numpy as np
import pandas as pd


def joined(*keys: np.ndarray) -> np.ndarray:
    """[case] a name for each group of cases that share any of the keys, each of which is [case].

    An empty key joins nothing. A group is named by the first key that one of its cases has, so
    that a patient has the same name in a second data set.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    cases = np.arange(len(keys[0]))
    firsts = []
    for key in keys:
        _, first, same = np.unique(key, return_index=True, return_inverse=True)
        firsts.append(np.where(key == "", cases, first[same]))
    ends = np.tile(cases, len(keys)), np.concatenate(firsts)
    links = coo_array((np.ones(len(ends[0])), ends), shape=(len(cases),) * 2)
    groups = np.tile(connected_components(links, directed=False)[1], len(keys))
    names = pd.Series(np.concatenate(keys)).replace("", None).groupby(groups).transform("first")
    return np.asarray(names[: len(cases)], str)
