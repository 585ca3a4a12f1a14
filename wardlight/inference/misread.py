"""Stop before scoring a table or a log whose columns are not coded as the model's were."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from datamodules.core.cohort import Cohort
from datamodules.core.errors import InputError
from datamodules.core.fitting import MANY_CATEGORIES, fit_schema
from datamodules.core.names import fold_name
from datamodules.core.schema import ACTIVITY, ELAPSED, Feature, Schema
from datamodules.core.units import CONFUSABLE, canonical, convert
from datamodules.icu.catalogue import HOURLY, STATIC
from datamodules.io.spelling import positions_among

KINDS = ("table", "event_log", "icu")
"""Other kinds of data have fixed units, which their readers check, as has the ICU's catalogue."""
IMPOSSIBLE_SHARE = 0.05
"""Fewer impossible values are slips, which get a remark. Of up to 20 rows, one is too many."""
OUTSIDE_SHARE = 0.1
UNIT_RATIO = 1.75
"""The nearest units, pounds and kilograms, differ by 2.2."""
FEW_ROWS = 20
MOST_GRADES = 10


def refuse_misread(
    cohort: Cohort, schema: Schema, trust: Collection[str], file: Schema | None = None
) -> None:
    """`file` is the layout of the whole training file, no value of which is a reason to stop."""
    if schema.task.kind not in KINDS:
        return
    trusted, found = {ELAPSED, *map(fold_name, trust)}, {}
    trusted |= _catalogued(schema)
    if file and file.series and not schema.series:
        trusted |= {"events", "duration"}  # of a log that was made a table; a new case is short
        counted = [f.name for f in cohort.layout.static if f.name.startswith(f"{ACTIVITY}:")]
        if (
            counted
            and ACTIVITY not in trusted
            and {f.name for f in schema.static}.isdisjoint(counted)
        ):
            found[ACTIVITY] = f"'{ACTIVITY}' has only values that the model does not know"
    for fitted, given, values in paired(cohort, schema, file):
        # A feature with a default is a count that was made here, and has no unit to mistake.
        if fitted.name in trusted or fitted.default is not None:
            continue
        if (fitted.categories is None) != (given.categories is None):
            continue  # refused when batches are cut
        check = _other_numbers if fitted.categories is None else _other_categories
        if len(values) and (problem := check(fitted, given, values)):
            found[fitted.name] = f"'{fitted.name}' {problem}"
    if found:
        raise InputError(
            f"{'; '.join(list(found.values())[:3])}. Write the new data as the training data was, "
            f"or set data.trust=[{','.join(found)}] if it is right as it is."
        )


def refuse_misread_test(training: Cohort, test: Cohort, trust: Collection[str]) -> None:
    """The same for `data.test_path`, before any model is trained."""
    names = {feature.name for feature in training.layout.features}
    if training.layout.task.kind in KINDS and names - _catalogued(training.layout):
        schema = fit_schema(training, np.arange(len(training)))
        refuse_misread(test, schema, trust, training.layout)


def _catalogued(schema: Schema) -> set[str]:
    return {*HOURLY, *STATIC} if schema.task.kind == "icu" else set()


def paired(
    cohort: Cohort, schema: Schema, file: Schema | None
) -> Iterator[tuple[Feature, Feature, np.ndarray]]:
    """Each of the model's features that the cohort has, the cohort's own, and its given values."""
    layout, in_file = cohort.layout, {f.name: f for f in (file.features if file else ())}
    columns = zip(layout.features, [*cohort.series.T, *cohort.static.T], strict=True)
    given = {feature.name: (feature, column) for feature, column in columns}
    for fitted in schema.features:
        if fitted.name in given:
            own, column = given[fitted.name]
            if whole := in_file.get(fitted.name):
                names = fitted.categories and (*fitted.categories, *(whole.categories or ()))
                extremes = (*fitted.extremes, *whole.extremes)
                fitted = replace(fitted, extremes=extremes, categories=names)
            yield fitted, own, column[~np.isnan(column)]


def outside(fitted: Feature, values: np.ndarray) -> np.ndarray:
    """[value] beyond everything that was seen in training."""
    seen = np.array((*fitted.knots, *fitted.extremes), dtype=np.float32)
    return np.asarray((values < seen.min()) | (values > seen.max()))


def impossible(fitted: Feature, values: np.ndarray) -> np.ndarray:
    """[value] farther out than a very ill patient would be: by a range's width, in ratios."""
    low, high = fitted.knots[0], fitted.knots[-1]
    if low > 0:
        bottom = min(low / min(high / low, 4), fitted.typical / 2)
        if _is_whole(fitted) and low <= MOST_GRADES and fitted.ranks[0] < 0.1:
            bottom = 0  # a count, whose lower tail a small training set may have missed
        top = max(high * min(high / low, 4), fitted.typical * 2)
    else:
        bottom, top = low - 3 * (high - low) * (low < 0), high + 3 * (high - low)
    return np.asarray(((values < bottom) | (values > top)) & outside(fitted, values))


def _other_categories(fitted: Feature, given: Feature, values: np.ndarray) -> str | None:
    known, names = list(dict.fromkeys(fitted.categories or ())), given.categories or ()
    codes = values.astype(np.int64)
    is_new = positions_among(known, names)[codes] < 0
    # Of many codes, a few patients may well have only rare ones.
    is_open = len(known) > MANY_CATEGORIES
    if is_new.mean() <= (0.9 if is_open else 0.5) or (is_open and len(values) < FEW_ROWS):
        return None
    new = names[np.bincount(codes[is_new]).argmax()]
    return f"has values such as '{new}', where the model knows {', '.join(known[:4])}" + (
        ", ..." * (len(known) > 4)
    )


def _other_numbers(fitted: Feature, given: Feature, values: np.ndarray) -> str | None:
    if len(fitted.knots) < 2:
        return None
    if given.unit and fitted.unit and canonical(given.unit) != canonical(fitted.unit):
        return f"is in {given.unit}, and the model takes {fitted.unit}"
    low, high, median = fitted.knots[0], fitted.knots[-1], np.median(values)
    usual = f"{low:g} to {high:g} {fitted.unit}".strip()
    if given.unit and not fitted.unit and not _fits_only(fitted, median, given.unit):
        return f"is in {given.unit}, and the model was trained on {usual} in no stated unit"

    beyond = outside(fitted, values)
    if len(fitted.knots) == 2 and beyond.any():
        coding = "0 for no and 1 for yes" if (low, high) == (0, 1) else f"{low:g} and {high:g}"
        return f"holds {values[beyond][0]:g}, where the model knows only {coding}"
    if (far := impossible(fitted, values)).mean() >= IMPOSSIBLE_SHARE:
        example = np.sort(values[far])[far.sum() // 2]
        return f"holds {example:g}, like another unit or a code, where training had {usual}"
    if beyond.mean() < OUTSIDE_SHARE:
        return None
    if beyond.sum() > 2 and _is_shifted(fitted, values):
        return f"often holds {values[beyond][0]:g}, like another coding, where training had {usual}"
    if fitted.typical > 0 and len(np.unique(values)) >= 5:
        rank = np.interp(median, fitted.knots, fitted.ranks)
        if not 1 / UNIT_RATIO < median / fitted.typical < UNIT_RATIO and not 0.1 < rank < 0.9:
            return f"has a median of {median:g}, like another unit, where training had {usual}"
    return None


def _is_whole(fitted: Feature) -> bool:
    return all(knot == round(knot) for knot in fitted.knots)


def _is_shifted(fitted: Feature, values: np.ndarray) -> bool:
    """Whether grades lack an end of their scale that so many rows would have, as 1 to 4 lacks 0."""
    if len(fitted.knots) > MOST_GRADES or not _is_whole(fitted):
        return False
    ends = {fitted.knots[0]: 2 * fitted.ranks[0], fitted.knots[-1]: 2 * (1 - fitted.ranks[-1])}
    return any(end not in values and share * len(values) >= 4 for end, share in ends.items())


def _fits_only(fitted: Feature, median: np.floating, unit: str) -> bool:
    """Whether the values show that a unit is the model's: they fit in it, and in no rival."""
    values = np.array([median], dtype=np.float32)
    rival = CONFUSABLE.get(canonical(unit))
    other = convert(values, unit, rival) if rival else None
    return not outside(fitted, values)[0] and (other is None or bool(outside(fitted, other)[0]))
