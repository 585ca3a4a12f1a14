"""Who went where: from the user's files to the training, validation and test patients."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from datamodules.core.cohort import Cohort
from datamodules.core.patients import patients_in
from datamodules.core.splits import Split
from datamodules.core.task import GridTask
from zoo.core.model import Model
from zoo.logistic import Logistic

UNNEEDED = "{} that are not needed, since nothing is trained"


class Part(NamedTuple):
    """Some cases of a cohort as it was read."""

    cohort: Cohort
    cases: np.ndarray

    @property
    def patients(self) -> np.ndarray:
        return patients_in(self.cohort).linked[self.cases]

    @property
    def outcomes(self) -> np.ndarray:
        return self.cohort.outcomes()[self.cases]

    def sizes(self) -> dict[str, Any]:
        """Its cases and patients, and unless the outcome is a number its cases of each class."""
        task = self.cohort.layout.task
        found: dict[str, Any] = {"cases": len(self.cases), "patients": len(set(self.patients))}
        if task.target_type != "number":
            counts = np.bincount(self.outcomes, minlength=len(task.classes)).tolist()
            found["classes"] = dict(zip(task.classes, counts, strict=True))
        return found


def flow(
    cohorts: Sequence[Cohort], parts: dict[str, Part], splits: Sequence[Split]
) -> dict[str, Any]:
    """`source` less all that is `excluded` is `eligible`, and that less `left_out` is the `parts`.

    With several `splits`, the one part is of the cases that any fold tested, and `folds` has each.
    """
    cases, eligible = cohorts[0].layout.task.cases, sum(map(len, cohorts))
    excluded = sum((Counter(_excluded(cohort)) for cohort in cohorts), Counter[str]())
    found = {
        "unit": cases,
        "source": eligible + excluded.total(),
        "excluded": dict(excluded),
        "eligible": eligible,
        "parts": {name: part.sizes() for name, part in parts.items()},
    }
    unplaced = eligible - sum(len(part.cases) for part in parts.values())
    if len(splits) == 1:
        unneeded = unplaced - sum(splits[0].left_out.values())
        found["left_out"] = splits[0].left_out | (
            {UNNEEDED.format(cases): unneeded} if unneeded else {}
        )
    else:
        # A case that one fold leaves out may be tested by another, so the counts do not add up.
        causes = dict.fromkeys(cause for split in splits for cause in split.left_out)
        found["left_out"] = {", or ".join(causes): unplaced} if unplaced else {}
        found["folds"] = [
            {
                "development": len(split.train) + len(split.validation),
                "test": len(split.test),
                "left_out": split.left_out,
            }
            for split in splits
        ]
    return found


def _excluded(cohort: Cohort) -> dict[str, int]:
    """The causes that cost whole cases, in order. The others cost files or single values."""
    if steps := list(cohort.flow.items()):
        return dict(steps[1:])
    cases = cohort.layout.task.cases
    return {cause: n for cause, n in cohort.exclusions.items() if cases in cause.split()[:2]}


def sample_size(trained: Part, model: Model, candidates: int) -> dict[str, Any]:
    """How much there was to learn from, for each of `candidates` features and each parameter.

    Events are patients, since the many hours or windows of one patient are not independent.
    """
    task, patients = model.task, pd.Series(trained.patients)
    by_class = patients.groupby(trained.outcomes).nunique()
    counted, events = {
        "classes": ("patients of the rarest class", by_class.min()),
        "number": ("patients", patients.nunique()),
        "survival": ("patients with the event", by_class.get(1, 0)),
    }[task.target_type]
    features = None if isinstance(task, GridTask) else candidates
    parameters = parameter_count(model)
    return {
        "counted": counted,
        "events": int(events),
        "features": features,
        "parameters": parameters,
        "events_per_feature": features and events / features,
        "events_per_parameter": parameters and events / parameters,
    }


def parameter_count(model: Model) -> int | None:
    """A regression's coefficients or a network's weights. Trees have no such number."""
    if isinstance(model, Logistic):
        return model.weight.numel()
    return sum(each.numel() for each in model.parameters()) or None
