"""Which columns are ids, and which of them says whose a row is."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from datamodules.core.errors import InputError
from datamodules.core.names import fold_name, words
from datamodules.io.tables import Table

PERSON = r"(unique_?)?(patient|pat|pt|p|u?subj|subject|participant|person|nhs|chi)"
OTHER = r"[a-z]*(hospital|hosp|study|record|chart|case|event|stay|encounter|admission|visit)"
NUMBER = r"[_ ]?(id|no|nr|num|number)"
ID_WORDS = {"id", "ids", "mrn", "uuid", "identifier", "filename", "seqn"}
ID_NAMES = {"patient", "subject", "name", "index", "row", "rownames", "unnamed_0", "record", "case"}
PATIENT_WORDS = ("patient", "subject", "person", "mrn", "pid", "medical_record", "seqn")
LONG_NUMBER = r"\d{8,}"
ROUND_OR_DATE = r"\d*00|(19|20)\d\d[01]\d[0-3]\d"
NO_ID = "row "
"""How `Table.ids` begins the name of a row whose id is blank."""
FEWEST_GROUPS = 20
"""With fewer distinct values, or more rows than that for each, an id may name a site or doctor."""
SAME_PERSON, MUCH_ALIKE = 0.9, 0.5
"""Kappas between rows that share a value: to take any column for the patient's, and an id."""


def fold_ids(ids: np.ndarray) -> pd.Series:
    """Without the differences of case, spacing and leading zeros: `P 007` is `p7`."""
    text = pd.Series(ids).astype("str").str.lower().str.replace(r"[\s\xa0]+|\.0$", "", regex=True)
    return text.str.replace(r"(^|[^\d.])0+(\d)", r"\1\2", regex=True)


def named_like_id(name: str) -> bool:
    parts = words(name) or [""]
    joined = "_".join(parts)
    # "Visit number" counts visits, and is no id.
    numbered = re.fullmatch(f"({PERSON}|{OTHER}){NUMBER}", joined) and not re.search(
        r"(visit|admission)_?n", joined
    )
    return parts[-1] in ID_WORDS or parts[0] == "id" or joined in ID_NAMES or bool(numbered)


def holds_long_numbers(values: pd.Categorical) -> bool:
    """Whether these are whole numbers that were handed out, and not measured."""
    some = values.categories[:200].astype("str")
    if len(some) < FEWEST_GROUPS or not some.str.fullmatch(r"\d+").all():
        return False
    # Such as NHS numbers. No measurement has eight digits that all matter.
    if some.str.fullmatch(LONG_NUMBER).all():
        return not some.str.fullmatch(ROUND_OR_DATE).all()
    if len(values.categories) < len(values):
        return False
    # Serial numbers never repeat, though they lie so close that measurements would, or they rise.
    numbers = pd.to_numeric(values.categories, errors="coerce").to_numpy(float)[values.codes]
    low, high = np.quantile(numbers, [0.25, 0.75])
    repeats_expected = len(numbers) ** 2 / (4 * max(high - low, 1))
    return bool(repeats_expected > 12 or (numbers[0] >= 10_000 and (np.diff(numbers) > 0).all()))


def _is_personal(name: str) -> bool:
    parts = words(name)
    named = any(word.startswith(PATIENT_WORDS) for word in (*parts, "_".join(parts)))
    return named_like_id(name) and (named or bool(re.fullmatch(PERSON + NUMBER, "_".join(parts))))


def id_column(table: Table, taken: Iterable[str | None]) -> str | None:
    """The column that is named like a patient's id, or else like a case's."""
    free = _free(table, taken)
    personal = (name for name in free if _is_personal(table.written[name]))
    return next(personal, next((n for n in free if n in ("id", "caseid", "case_id")), None))


def patients_of(table: Table, taken: Collection[str | None]) -> tuple[str, np.ndarray] | None:
    """The column that names the patient, and each row's value of it.

    It is the id that joins the most rows, among those named like a patient's, or else among those
    whose rows share their age, sex or outcome. Failing both, it is the finest that a few rows at a
    time share, since a patient's id is finer than a doctor's.
    """
    free = _free(table, taken)
    ids = {n: _ids(table, n, True) for n in free if _is_personal(table.written[n])}
    if not ids:
        ids = {n: _ids(table, n, True) for n in free if _is_id(table, n)}
    counts = {name: len(pd.unique(values)) for name, values in ids.items()}
    traits = [*_about(table), *(name for name in taken if name and name in table)]
    sure = [
        name
        for name in ids
        if _is_personal(table.written[name])
        or (counts[name] > 5 and any(_kappa(table, ids[name], t) >= MUCH_ALIKE for t in traits))
    ]
    shared = [name for name in ids if _is_shared(counts[name], len(table))]
    if not sure and not shared:
        return None
    name = min(sure, key=counts.__getitem__) if sure else max(shared, key=counts.__getitem__)
    return name, ids[name]


def find_patients(
    table: Table, given: str | None, taken: Collection[str | None], settled: Iterable[str] | None
) -> tuple[str, np.ndarray] | tuple[None, None]:
    """The `given` column of `data.id` or else `patients_of`, if there is either.

    Without one, a column that may name the patient is refused, but for the `settled` ones on which
    the user has had their say. None says that all are, as in a second file.
    """
    if given is not None:
        return given, _ids(table, given, False)
    found = patients_of(table, taken)
    if found is None and settled is not None:
        _refuse_unnamed_patients(table, (*taken, *settled))
    return found or (None, None)


def _ids(table: Table, name: str, may_lack: bool) -> np.ndarray:
    """[row] each in one spelling."""
    ids = table.ids(name, may_lack)
    spellings = pd.Series(ids.categories)
    first = spellings.groupby(fold_ids(spellings.to_numpy()), sort=False).transform("first")
    return np.asarray(first.to_numpy(str)[ids.codes])


def _is_id(table: Table, name: str) -> bool:
    if named_like_id(table.written[name]):
        return True
    is_long = table.frame[name].head(200).astype("str").str.contains(LONG_NUMBER).any()
    return bool(is_long) and holds_long_numbers(table.categories(name))


def _refuse_unnamed_patients(table: Table, taken: Iterable[str | None]) -> None:
    """Whatever its name, a column may be an id if rows that share it share their age or sex."""
    about = _about(table)
    for name in _free(table, [*taken, *about]) if about else ():
        if re.search("birth|dob|year", name) or not _is_shared(
            table.frame[name].nunique(), len(table)
        ):
            continue
        values = table.categories(name)
        if values.categories.str.fullmatch(r"-?\d*[.,]\d+").any():
            continue
        for other in (n for n in about if _kappa(table, values, n) >= SAME_PERSON):
            # Whole copies of a row share everything, which says nothing of this column.
            plain = [n for n in table.frame if not named_like_id(table.written[n])]
            once = replace(table, frame=table.frame.drop_duplicates(plain))
            if _kappa(once, once.categories(name), other) >= SAME_PERSON:
                written = table.written[name]
                raise InputError(
                    f"{table.name}: rows with the same '{written}' have the same "
                    f"'{table.written[other]}', so it may name the patient. If it does, set "
                    f"'data.id={written}'. If not, add it to data.keep or data.drop."
                )


def _about(table: Table) -> list[str]:
    return [n for n in table.frame if {"age", "sex", "gender"} & set(words(table.written[n]))]


def _kappa(table: Table, groups: np.ndarray | pd.Categorical, trait: str) -> float:
    """How far rows of one group have the same `trait`: 0 is as by chance, and 1 is always."""
    codes = pd.Categorical(groups).codes
    order = np.argsort(codes, kind="stable")[(codes < 0).sum() :]
    repeat = np.diff(codes[order]) == 0
    if min(repeat.sum(), 5 * (~repeat).sum()) < FEWEST_GROUPS:
        return 0.0
    own = table.categories(trait).codes[order]
    same, shares = np.diff(own) == 0, np.bincount(own[1:][repeat] + 1) / repeat.sum()
    # Neighbouring values of a measurement are alike too, which neighbouring ids are not.
    chance = max(shares @ shares, same[~repeat].mean())
    return float((same[repeat].mean() - chance) / (1 - chance)) if chance < 0.9 else 0.0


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


def _is_shared(distinct: int, rows: int) -> bool:
    """Whether a few rows at a time have the same value."""
    return max(FEWEST_GROUPS, rows / FEWEST_GROUPS) <= distinct < rows
