"""Stop a mistaken study before anything is trained."""

import numpy as np

from datamodules.core.cohort import Cohort
from datamodules.core.errors import InputError
from datamodules.core.task import NO_LABEL
from datamodules.icu.study.study import CUT_OFF, START


def refuse_empty(cohort: Cohort, at: int) -> None:
    if len(cohort):
        return
    causes = " ".join(cohort.flow)
    if "that do not meet" in causes or "for which" in causes:
        fix = "Check data.where."
    elif "whose recording ends" in causes:
        fix = "Shorten data.horizon, or give the stays a discharge_time."
    elif "with no label" in causes:
        fix = "Check that the labels' ids and times are those of the stays."
    else:
        fix = f"The prediction is made after {at} hours (data.at)." if at else "Check the times."
    raise InputError(f"No stay is left to predict for: {_left_out(cohort)}. {fix}")


def refuse_one_sided(cohort: Cohort) -> None:
    """A study in which the outcome never varies."""
    assert cohort.labels is not None
    task, known = cohort.layout.task, cohort.labels != NO_LABEL
    counts = f" Left out: {_left_out(cohort)}." * (len(cohort.flow) > 1)
    if task.target_type == "number":
        assert cohort.values is not None
        if np.ptp(cohort.values[known]) == 0:
            raise InputError(f"'{task.outcome}' is the same in every stay.{counts}")
    elif not (cohort.labels == 1).any():
        raise InputError(
            f"None of the study's {len(cohort)} stays has {task.outcome}.{counts} Choose more "
            "stays, an earlier data.at or a longer data.horizon."
        )
    elif task.target_type == "classes" and not (cohort.labels == 0).any():
        cut = CUT_OFF in cohort.exclusions or "whose recording ends" in counts
        fix = "Shorten data.horizon." if cut else "Check the outcome."
        raise InputError(f"No stay is known to be without {task.outcome}.{counts} {fix}")


def _left_out(cohort: Cohort) -> str:
    return ", ".join(f"{count} {cause}" for cause, count in cohort.flow.items() if cause != START)
