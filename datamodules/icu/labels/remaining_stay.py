"""The end of the ICU stay, by discharge or death. What is predicted is the time until then."""

import numpy as np

from datamodules.icu.recording import Recording
from datamodules.icu.records import Records

TITLE = "remaining ICU stay"


def lacks(records: Records) -> list[str]:
    known = "discharge_time" in records.stays or Recording.of(records).is_gridded
    return [] if known else ["discharge_time"]


def onsets(records: Records) -> np.ndarray:
    return Recording.of(records).end
