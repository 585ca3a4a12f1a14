"""Attributions as sentences in clinical units. They describe the model, never a cause."""

from math import exp

import numpy as np

from datamodules.core.schema import Feature
from zoo.core.model import Model


def subject(model: Model, explained: str, concept: str | None) -> str:
    """What is raised or lowered."""
    if concept is not None:
        return f"forecast for {next(c.label for c in model.concepts if c.name == concept).lower()}"
    return model.outcome.subject(explained)


def effect(amount: float, scale: str, subject: str, share: float) -> str:
    """What a factor did, on the scale that the attribution is on and no other."""
    verb, size = "raised" if amount > 0 else "lowered", abs(amount)
    of_class = subject.removeprefix("risk").removeprefix("probability")
    if scale == "probability":
        return f"{verb} the estimated {subject} by {_points(100 * size)}"
    if scale == "vote share":
        for_class = of_class.replace(" of", " for", 1)
        return f"{verb} the trees' uncalibrated vote{for_class} by {_points(100 * size)}"
    if scale == "log-odds":
        return f"{verb} the estimated odds by a factor of about {exp(min(size, 20)):.2f}"
    if scale == "mask share":
        return f"has {size:.0%} of the mask, through which the model {verb} the {subject}"
    if scale == "attention share":
        return f"has {size:.0%} of the attention, in a record that {verb} the estimated {subject}"
    if scale == "class score":
        return f"{verb} the score{of_class} by {size:.2f}, before the softmax"
    if scale == "SOFA points":
        return f"{verb} the {subject} by about {size:.2f} SOFA points"
    if scale == "log hazard":
        return f"{verb} the estimated hazard by a factor of about {exp(min(size, 20)):.2f}"
    if scale == "relevance":
        return f"{verb} the estimated {subject} ({share:.0%} of the relevance)"
    number = f"{size:,.0f}" if size >= 10 else f"{size:.2g}"
    return (
        f"{verb} the estimated {subject} by about {number} {scale.removesuffix(f' of {subject}')}"
    )


def _points(size: float) -> str:
    if size < 0.05:
        return "less than 0.1 points"
    number = f"{size:.0f}" if size >= 2 else f"{size:.1f}"
    return f"about {number} points"


def static_phrase(feature: Feature, value: float) -> str:
    typical = feature.show(feature.typical, unit=False)
    return f"{feature.label} {feature.show(value)} (typical {typical})"


def telling_hour(
    feature: Feature, values: np.ndarray, edited: np.ndarray, weights: np.ndarray | None
) -> int:
    """The reading to quote: the one with the most attribution, or else the least typical."""
    if weights is None:
        rank, usual = (
            np.interp(x, feature.knots, feature.ranks) for x in (values, feature.typical)
        )
        distance = np.where(edited, rank - usual, 0)
        weights = distance * np.sign(distance.sum())
    return len(values) - 1 - int(np.argmax(np.where(edited, weights, -np.inf)[::-1]))


def value_phrase(
    feature: Feature, values: np.ndarray, baseline: np.ndarray, hour: int, since: int | None
) -> str:
    """A variable's attribution is that of all its readings, so the phrase counts the others."""
    known_before = since is not None and not np.isnan(values[: since + 1]).all()
    compared = f"{'was' if known_before else 'typical'} {feature.show(baseline[hour], unit=False)}"
    others = int(np.count_nonzero(~np.isnan(values[0 if since is None else since + 1 :]))) - 1
    phrase = f"{feature.label} {feature.show(values[hour])} at hour {hour} ({compared})"
    return f"{phrase}, with {_count(others, 'other reading')}," if others else phrase


def measuring_phrase(feature: Feature, own: int, usual: int, since: int | None) -> str:
    if since is not None:
        return f"{feature.label} being recorded in {_count(own - usual, 'hour')} after hour {since}"
    if own == usual:
        return f"The timing of the {_count(own, 'record')} of {feature.label}"
    typical = f"typically in {_count(usual, 'hour')}" if usual else "typically never"
    if not own:
        return f"{feature.label} not measured ({typical})"
    return f"{feature.label} being recorded in {_count(own, 'hour')} ({typical})"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
