"""The plain lines with which a stay's page opens: the organ, and what has changed."""

import pandas as pd

from wardlight.report.patient.ranges import TREATMENTS, normal
from wardlight.report.patient.stay import OTHER, Stay

RECENT_HOURS = 6
FINDINGS = 2
MOVED_FROM = 0.25
"""A change is worth a word if it crosses this share of the training values."""


def organ_line(stay: Stay, is_raised: bool) -> str:
    """An organ is blamed only for an estimate that is above the usual one."""
    if not is_raised:
        lowering = stay.effects[stay.effects < 0].nsmallest(FINDINGS).index
        said = f" Lowering it most: {_quoted(stay, list(lowering))}." * bool(len(lowering))
        return f"The estimate is no higher than usual, so no organ is singled out.{said}"
    other = stay.findings(OTHER)[:FINDINGS]
    if stay.leading is None:
        return "No organ stands out." + f" Raising the estimate: {_quoted(stay, other)}." * bool(
            other
        )
    findings = stay.findings(stay.leading)[:FINDINGS]
    line = f"Leading organ: {stay.organs[stay.leading].lower()}"
    line += (
        f", with {_quoted(stay, findings)}."
        if findings
        else ", though no reading of it stands out."
    )
    own = stay.effects[findings].sum() if findings else 0
    if other and stay.effects[other[0]] > own:
        line += f" Outside the six organs, {_quoted(stay, other[:1])} counts for more."
    return line


def _quoted(stay: Stay, names: list[str]) -> str:
    def one(name: str) -> str:
        feature, hour = stay.features[name], stay.telling(name)
        if feature.knots in ((1,), (0, 1)):
            return (
                f"{feature.label}{'' if stay.readings[name][hour] else ' stopped'} at hour {hour}"
            )
        usual = normal(name) or f"typical {feature.show(feature.typical, unit=False)}"
        return f"{feature.label} {feature.show(stay.readings[name][hour])} at hour {hour} ({usual})"

    return " and ".join(map(one, names))


def change_line(stay: Stay) -> str:
    start = max(stay.hour - RECENT_HOURS, 0)
    if start == stay.hour:
        return "This is the stay's first hour, so nothing has changed yet."
    span, show = f"In the last {stay.hour - start} h", stay.model.outcome.show
    moved = _moved(stay, start)
    if start not in stay.estimates:
        return f"{span}: {moved}." if moved else f"{span}, no reading changed much."
    before, now = stay.estimates[start], stay.estimates[stay.hour]
    course = f"{'rose' if now > before else 'fell'} from {show(before)} to {show(now)}"
    if show(before) == show(now) or abs(now - before) < 0.1 * abs(before):
        course = f"changed little, from {show(before)}"
    return f"{span} the estimate {course}. " + (
        f"{moved}." if moved else "No reading changed much."
    )


def _moved(stay: Stay, start: int) -> str:
    """The changes that are both large and in a variable that matters to this estimate."""
    carried = stay.readings.loc[: stay.hour].ffill()
    before, now = carried.loc[start], carried.loc[stay.hour]
    sizes = {}
    for name, effect in stay.effects.items():
        was = stay.features[str(name)].typical if pd.isna(before[name]) else before[name]
        size = abs(stay.rank(str(name), now[name]) - stay.rank(str(name), was))
        matters = (
            name in TREATMENTS
            or not normal(str(name))
            or any(stay.is_abnormal(str(name), v) for v in (was, now[name]))
        )
        if size >= MOVED_FROM and matters:
            sizes[str(name)] = size * abs(effect)
    words = []
    for name in sorted(sizes, key=sizes.__getitem__, reverse=True)[:FINDINGS]:
        feature = stay.features[name]
        how = (
            "was first measured, at"
            if pd.isna(before[name])
            else f"went from {feature.show(before[name], False)} to"
        )
        words.append(f"{feature.label} {how} {feature.show(now[name])}")
    return ", and ".join(words)
