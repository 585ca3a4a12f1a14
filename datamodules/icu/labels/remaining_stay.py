"""The end of the ICU stay, by discharge or death. What is predicted is the time until then."""

import numpy as np

from datamodules.icu.recording import Recording
from datamodules.icu.records import Records

TITLE = "remaining ICU stay"


def lacks(records: Records) -> list[str]:
    if not (known := "discharge_time" in records.stays):
        recording = Recording.of(records)
        known = recording.is_gridded and bool((recording.last < recording.limit).any())
    return [] if known else ["discharge_time"]


def onsets(records: Records) -> np.ndarray:
    return Recording.of(records).end
