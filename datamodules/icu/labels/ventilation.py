"""The first charted invasive ventilation."""

import numpy as np

from datamodules.icu.labels._treatments import first_given, lacks_all
from datamodules.icu.records import Records

TITLE = "ventilation"
VARIABLES = ("ventilated", "intubated")


def lacks(records: Records) -> list[str]:
    return lacks_all(records, VARIABLES)


def onsets(records: Records) -> np.ndarray:
    return first_given(records, VARIABLES)
