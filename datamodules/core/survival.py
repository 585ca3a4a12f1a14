"""Curves of censored times."""

import numpy as np


def at_risk(times: np.ndarray, weights: np.ndarray, at: np.ndarray) -> np.ndarray:
    """[at] the weight of the cases that are followed until then, at least."""
    order = np.argsort(times)
    return np.r_[weights[order][::-1].cumsum()[::-1], 0][times[order].searchsorted(at)]


def cumulative_hazard(
    times: np.ndarray, events: np.ndarray, at: np.ndarray, ratios: np.ndarray | None = None
) -> np.ndarray:
    """Nelson and Aalen's or, given each case's hazard ratio, Breslow's."""
    distinct, counts = np.unique_counts(times[events])
    exposed = at_risk(times, np.ones(len(times)) if ratios is None else ratios, distinct)
    return np.r_[0, np.cumsum(counts / exposed)][distinct.searchsorted(at, "right")]


def kaplan_meier(
    times: np.ndarray, events: np.ndarray, at: np.ndarray, of_censoring: bool = False
) -> np.ndarray:
    """The share with no event by then, or else not yet censored. At one time, events come first."""
    distinct, place = np.unique_inverse(times)
    happened, censored = (np.bincount(place, own, len(distinct)) for own in (events, ~events))
    exposed = at_risk(times, np.ones(len(times)), distinct)
    rates = censored / np.maximum(exposed - happened, 1) if of_censoring else happened / exposed
    return np.r_[1, np.cumprod(1 - rates)][distinct.searchsorted(at, "right")]
