"""The first dose of a vasopressor. Dobutamine and milrinone are inotropes, and do not count."""

import numpy as np

from datamodules.icu.labels._treatments import first_given, lacks_all
from datamodules.icu.records import Records

TITLE = "vasopressors"
VARIABLES = ("norepinephrine", "epinephrine", "dopamine", "vasopressin", "phenylephrine")


def lacks(records: Records) -> list[str]:
    return lacks_all(records, VARIABLES)


def onsets(records: Records) -> np.ndarray:
    return first_given(records, VARIABLES)
