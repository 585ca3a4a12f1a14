"""Names, contact details and free text, which are no inputs and are never stored with a model."""

import re

import numpy as np
import pandas as pd

from datamodules.core.names import words
from datamodules.core.schema import ACTIVITY, Feature
from datamodules.io.tables import Table

PERSON = (
    "first|last|given|family|middle|full|maiden|sur|fore|nick|user|patient|pat|pt|subject|"
    "participant|person|mother|father|spouse|kin|contact|doctor|physician|surgeon|nurse|gp"
)
PERSONAL_HEADING = re.compile(
    rf"\b(({PERSON}|f|l)( ?s)? ?names?|name (of )?({PERSON})|initials|e ?mail|(tele)?phone|"
    r"ssn|fax|address|street|next of kin)\b|^(name|nom|pr[eé]nom|(vor|nach)name|nombre|apellidos?)$"
)
CONTACT = r"[\w.+-]+@[\w-]+\.\w|https?://|^(?:\+\d[\d ()-]{8,}|\(?\d{3}\)?[ -]\d{3}[ -]\d{4})$"
FULL_NAME = r"(?:[A-ZÀ-Þ][^\s\d]*\s+){1,3}[A-ZÀ-Þ][^\s\d]+"
FEWEST_PATIENTS = 3
"""Text that fewer share may point to one of them."""
MANY_VALUES = 16


def personal(table: Table, name: str, is_coded: bool, patients: np.ndarray | None) -> str | None:
    """Why a column is personal, if it is. One that `is_coded` holds numbers or codes."""
    is_named = PERSONAL_HEADING.search(" ".join(words(table.written[name])))
    if not is_named and is_coded and table.is_numeric(name):
        return None
    column = table.categories(name)
    texts, given = column.categories.astype("str"), column.codes >= 0
    rows = np.bincount(column.codes[given], minlength=len(texts))
    # A few values under such a heading are answers, as to "has a phone".
    if is_named and (len(texts) > 5 or (len(texts) and rows.max() < FEWEST_PATIENTS)):
        return "names or contact details"
    if 2 * texts.str.contains(CONTACT).sum() > len(texts):
        return "names or contact details"
    if is_coded or len(texts) <= MANY_VALUES:
        return None
    sharing = rows if patients is None else _sharing(column.codes, patients, len(texts))
    if 2 * rows[sharing < FEWEST_PATIENTS].sum() > rows.sum():
        return "text that few patients share"
    # Diagnoses in capitals look like names too, but a few of them are far commoner than the rest.
    is_even = rows.max() < 0.1 * rows.sum() and len(texts) > 0.05 * rows.sum()
    return "names" if is_even and texts.str.fullmatch(FULL_NAME).mean() > 0.9 else None


def without_rare_text(feature: Feature, column: np.ndarray, patients: np.ndarray) -> list[str]:
    """A feature's categories, but for the remarks that were written of a patient or two."""
    names = feature.categories or ()
    if feature.name == ACTIVITY:
        return list(names)
    gaps = 1 if len(names) > MANY_VALUES else 2
    is_text = [len(name.split()) > gaps for name in names]
    sharing = np.zeros(len(names))
    if any(is_text):
        sharing = _sharing(np.nan_to_num(column, nan=-1).astype(np.int64), patients, len(names))
    return [
        name
        for name, text, count in zip(names, is_text, sharing, strict=True)
        if not re.search(CONTACT, name) and (count >= FEWEST_PATIENTS or not text)
    ]


def _sharing(codes: np.ndarray, patients: np.ndarray, size: int) -> np.ndarray:
    """[category] how many patients have it."""
    pairs = pd.DataFrame({"code": codes, "patient": patients})[codes >= 0].drop_duplicates()
    return np.bincount(pairs["code"], minlength=size)
