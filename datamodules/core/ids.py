"""Which columns are ids, and which of them says whose a row is."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from datamodules.core.errors import InputError
from datamodules.core.names import fold_name, words
from datamodules.io.tables import Table

PERSON = r"(unique_?)?(patient|pat|pt|p|u?subj|subject|participant|person|nhs|chi)"
OTHER = r"[a-z]*(hospital|hosp|study|record|chart|case|event|stay|encounter|admission|visit)"
NUMBER = r"[_ ]?(id|no|nr|num|number)"
ID_WORDS = {"id", "ids", "mrn", "uuid", "identifier", "filename"}
ID_NAMES = {"patient", "subject", "name", "index", "row", "rownames", "unnamed_0", "record", "case"}
PATIENT_WORDS = ("patient", "subject", "person", "mrn", "pid", "medical_record")
LONG_NUMBER = r"\d{8,}"
ROUND_OR_DATE = r"\d*00|(19|20)\d\d[01]\d[0-3]\d"
FEWEST_GROUPS = 20
"""With fewer distinct values, or more rows than that for each, an id names a site or a doctor."""
SAME_PERSON = 0.95
"""The share of repeats with the same age or sex, from which a column is taken for an id."""


def named_like_id(name: str) -> bool:
    parts = words(name) or [""]
    joined = "_".join(parts)
    # "Visit number" counts visits, and is no id.
    numbered = re.fullmatch(f"({PERSON}|{OTHER}){NUMBER}", joined) and not re.search(
        r"(visit|admission)_?n", joined
    )
    return parts[-1] in ID_WORDS or parts[0] == "id" or joined in ID_NAMES or bool(numbered)


def holds_long_numbers(values: pd.Categorical) -> bool:
    """Such as NHS numbers. No measurement has eight digits that all matter."""
    distinct = values.categories[:200].astype("str")
    return bool(
        len(distinct) >= FEWEST_GROUPS
        and distinct.str.fullmatch(LONG_NUMBER).all()
        and not distinct.str.fullmatch(ROUND_OR_DATE).all()
    )


def _is_personal(name: str) -> bool:
    parts = words(name)
    named = any(word.startswith(PATIENT_WORDS) for word in (*parts, "_".join(parts)))
    return named_like_id(name) and (named or bool(re.fullmatch(PERSON + NUMBER, "_".join(parts))))


def id_column(table: Table, taken: Iterable[str | None]) -> str | None:
    """The column that is named like a patient's id, or else like a case's."""
    free = _free(table, taken)
    personal = (name for name in free if _is_personal(table.written[name]))
    return next(personal, next((n for n in free if n in ("id", "caseid", "case_id")), None))


def patients_of(table: Table, taken: Iterable[str | None]) -> tuple[str, np.ndarray] | None:
    """The column that names the patient, and each row's value of it.

    Of those named like a patient's id, it is the one that joins the most rows. Failing that, any
    other id that a few rows at a time share will do. Of several, a patient's goes with their age
    and sex, and is otherwise finer than a doctor's.
    """
    free, choose = _free(table, taken), min
    names = [name for name in free if _is_personal(table.written[name])]
    if not names:
        others = [name for name in free if _is_repeated_id(table, name)]
        names = [n for n in others if any(_settles(table, n, own) for own in _about(table))]
        names, choose = names or others, min if names else max
    found = [(name, np.asarray(table.ids(name, may_lack=True), str)) for name in names]
    return choose(found, key=lambda pair: len(pd.unique(pair[1]))) if found else None


def find_patients(
    table: Table, given: str | None, taken: Collection[str | None], settled: Iterable[str] | None
) -> tuple[str, np.ndarray] | tuple[None, None]:
    """The `given` column of `data.id` or else `patients_of`, if there is either.

    Without one, a column that may name the patient is refused, but for the `settled` ones on which
    the user has had their say. None says that all are, as in a second file.
    """
    if given is not None:
        return given, np.asarray(table.ids(given), str)
    found = patients_of(table, taken)
    if found is None and settled is not None:
        _refuse_unnamed_patients(table, (*taken, *settled))
    return found or (None, None)


def _is_repeated_id(table: Table, name: str) -> bool:
    if not _is_shared(table, name):
        return False
    values = table.categories(name)
    is_id = named_like_id(table.written[name]) or holds_long_numbers(values)
    return is_id and len(values.categories) < values.notna().sum()


def _refuse_unnamed_patients(table: Table, taken: Iterable[str | None]) -> None:
    """Whatever its name, a column may be an id if rows that share it share their age or sex."""
    about = _about(table)
    for name, other in product(_free(table, [*taken, *about]), about):
        if re.search("birth|dob|year", name) or not _settles(table, name, other):
            continue
        # Whole copies of a row share everything, which says nothing of this column.
        plain = [n for n in table.frame if not named_like_id(table.written[n])]
        if _settles(replace(table, frame=table.frame.drop_duplicates(plain)), name, other):
            written = table.written[name]
            raise InputError(
                f"{table.name}: rows with the same '{written}' have the same "
                f"'{table.written[other]}', so it may name the patient. If it does, set "
                f"'data.id={written}'. If not, add it to data.keep or data.drop."
            )


def _about(table: Table) -> list[str]:
    return [n for n in table.frame if {"age", "sex", "gender"} & set(words(table.written[n]))]


def _settles(table: Table, name: str, other: str) -> bool:
    if not _is_shared(table, name):
        return False
    values = table.categories(name)
    order = np.argsort(values.codes, kind="stable")[values.isna().sum() :]
    repeat = np.diff(values.codes[order]) == 0
    if repeat.sum() < FEWEST_GROUPS or values.categories.str.fullmatch(r"-?\d*[.,]\d+").any():
        return False
    own = table.categories(other).codes[order]
    same, shares = np.diff(own) == 0, np.bincount(own[1:][repeat] + 1) / repeat.sum()
    # Neighbouring ids are unlike, which neighbouring values of a measurement need not be.
    return bool(
        same[repeat].mean() >= SAME_PERSON and max(shares @ shares, same[~repeat].mean()) < 0.75
    )


def first_copies(values: np.ndarray) -> np.ndarray:
    """[row] the first row that equals it, if `values` vary too much for that to be chance."""
    frame, rows = pd.DataFrame(values), np.arange(len(values))
    shares = (frame[column].value_counts(True, dropna=False) for column in frame)
    if len(rows) * np.prod([own @ own for own in shares]) > 0.001:
        return rows
    digests = pd.util.hash_pandas_object(frame, index=False).to_numpy()
    _, first, group, sizes = np.unique(digests, True, True, True)
    # Very many of a kind are blank forms.
    return np.where(sizes[group] <= FEWEST_GROUPS, first[group], rows)


def _free(table: Table, taken: Iterable[str | None]) -> list[str]:
    mine = set(map(fold_name, taken))
    return [name for name in table.frame if name not in mine]


def _is_shared(table: Table, name: str) -> bool:
    """Whether a few rows at a time have the same value."""
    distinct = table.frame[name].nunique()
    return bool(max(FEWEST_GROUPS, len(table) / FEWEST_GROUPS) <= distinct < len(table))
