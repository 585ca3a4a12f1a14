"""Death in hospital, which may come after the ICU stay."""

import numpy as np

from datamodules.icu.records import Records

TITLE = "death in hospital"


def lacks(records: Records) -> list[str]:
    return [] if "death_time" in records.stays else ["death_time"]


def onsets(records: Records) -> np.ndarray:
    return records.times("death_time")
