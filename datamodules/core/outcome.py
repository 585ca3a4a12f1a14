"""A table's column -> the classes of an outcome, and each row's."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from datamodules.core.errors import InputError, suggest
from datamodules.core.names import fold_name
from datamodules.core.task import Task
from datamodules.io.spelling import DASHES, FLAGS, positions_among
from datamodules.io.tables import Table

MOST_CLASSES = 50
ANSWERS = FLAGS | {"0": 0.0, "1": 1.0}
NO_ANSWER = re.compile(
    r"unk(nown)?|missing|pending|lost( to.*)?|ltfu|not (known|done|available|recorded)|-?99+",
    re.IGNORECASE,
)


def read_outcome(
    table: Table, target: str, positive: str | None, known: Task | None = None
) -> tuple[tuple[str, ...], np.ndarray]:
    """The classes, with the event last, and each row's class, or -1 where it has none.

    Yes, true and 1 are one class, named 1, so that every spelling gives the same result.
    """
    column = _classes(table, target, known)
    names = list(column.categories)
    if known is None and not table.dialect.trusts(target):
        _refuse_non_answers(table, target, column)
    flags = [str(int(FLAGS[n.casefold()])) if n.casefold() in FLAGS else n for n in names]
    if set(flags) <= {"0", "1"}:
        names = flags
        positive = (
            f"{FLAGS[positive.casefold()]:g}"
            if positive and positive.casefold() in FLAGS
            else positive
        )
    classes = sorted(set(names), key=fold_name) if known is None else list(known.classes)
    if known is None:
        classes = _event_last(classes, target, positive)
    found = positions_among(classes, names)
    labels = np.append(np.where(found < 0, -2, found), -1)[column.codes]
    if (labels == -2).any():
        raise table.error(target, labels == -2, f"is none of the classes {', '.join(classes)}.")
    return tuple(classes), labels


def _classes(table: Table, target: str, known: Task | None) -> pd.Categorical:
    """The column's values. A dash is one of them where it stands for "none of the others"."""
    # A 0 that is missing among the inputs is still the outcome's "no".
    missing = tuple(word for word in table.dialect.missing if str(word) != "0")
    table = replace(table, dialect=replace(table.dialect, missing=missing))
    if known is not None:
        return table.categories(target, known.classes)
    plain, dashed = table.categories(target), table.categories(target, DASHES)
    counts = dashed.value_counts()
    if counts.empty or _has_yes_and_no(plain.categories):
        return plain
    is_class = counts.idxmax() in DASHES or len(plain.categories) == 1
    return dashed if is_class or table.dialect.trusts(target) else plain


def _has_yes_and_no(names: Iterable[str]) -> bool:
    return {ANSWERS.get(name.casefold()) for name in names} >= {0, 1}


def _refuse_non_answers(table: Table, target: str, column: pd.Categorical) -> None:
    """Such as "unknown" or 99 beside yes and no, which would be learned as one more class."""
    names = list(column.categories)
    others = [name for name in names if name.casefold() not in ANSWERS]
    odd = [name for name in others if NO_ANSWER.fullmatch(name)]
    if _has_yes_and_no(names) and not odd and len(others) <= 3:
        worded = [name for name in others if not re.search(r"\d", name)]
        odd = worded or [name for name in others if others in (["9"], ["-1"], ["-9"])]
    if odd and 2 < len(names) <= MOST_CLASSES:
        raise table.error(
            target,
            np.asarray(column == odd[0]),
            f"would be a class of its own. If it means no outcome, set data.missing="
            f"[{f'{target}={odd[0]}'!r}]. If it is a class, set data.trust=[{target}].",
        )


def _event_last(classes: list[str], target: str, positive: str | None) -> list[str]:
    if not 2 <= len(classes) <= MOST_CLASSES:
        raise InputError(
            f"'{target}' has {len(classes)} distinct values, and an outcome needs 2 to "
            f"{MOST_CLASSES} classes. Check data.target."
        )
    if positive is None:
        if len(classes) == 2 and classes != ["0", "1"]:
            raise InputError(
                f"Which class of '{target}' is the event? Set data.positive to "
                f"'{classes[0]}' or '{classes[1]}'."
            )
        return classes
    if fold_name(positive) not in map(fold_name, classes):
        raise InputError(
            f"data.positive: '{target}' has no '{positive}'. {suggest(positive, classes)}"
        )
    return sorted(classes, key=lambda name: fold_name(name) == fold_name(positive))
