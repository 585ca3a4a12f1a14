"""ICU cohorts from several sources as one, for pretraining."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from datamodules.core.cohort import Cohort
from datamodules.core.collate import Collator
from datamodules.core.errors import InputError
from datamodules.core.names import fold_name
from datamodules.core.schema import Feature, Schema
from datamodules.core.task import NO_LABEL, Task

DAY = 24
GOES_ON = "staying another day"
"""The one outcome that needs no label."""
STAYS_AT_ONCE = 256


class Source(NamedTuple):
    cohort: Cohort
    labels: dict[str, np.ndarray]
    """Each outcome's name, and its label at each of the cohort's rows."""


def with_labels(cohorts: Sequence[Cohort]) -> list[Source]:
    """Cohorts of the same stays become one source with several outcomes."""
    sources: dict[str, Source] = {}
    for cohort in cohorts:
        task, stays = cohort.layout.task, replace(cohort, labels=None, values=None).digest()
        labels = sources.setdefault(stays, Source(cohort, {})).labels
        if cohort.labels is not None:
            if task.target_type != "classes" or len(task.classes) != 2:
                raise InputError(
                    f"Pretraining learns outcomes of yes or no, and {task.outcome} is none. "
                    "Choose another, or give that source labels=false."
                )
            labels[task.outcome] = cohort.labels
    for cohort, labels in sources.values():
        left = np.repeat(cohort.offsets[1:], cohort.lengths) - np.arange(cohort.offsets[-1]) - 1
        # Records of one length were cut, and say nothing of how long a stay lasts.
        if np.median(cohort.lengths) < cohort.lengths.max() > DAY:
            labels[GOES_ON] = (left >= DAY).astype(np.int8)
    return list(sources.values())


def pooled(sources: Sequence[Source], task: Task) -> tuple[Cohort, list[str]]:
    """All the stays with all the features, and the outcomes of `labels` [row, outcome]."""
    layouts = [source.cohort.layout for source in sources]
    layout = Schema(
        task,
        _union(feature for each in layouts for feature in each.static),
        _union(feature for each in layouts for feature in each.series),
    )
    outcomes = list(dict.fromkeys(name for source in sources for name in source.labels))
    parts = []
    for cohort, own in sources:
        labels = np.full((cohort.offsets[-1], len(outcomes)), NO_LABEL, np.int8)
        for name, column in own.items():
            labels[:, outcomes.index(name)] = column
        groups = np.array_split(np.arange(len(cohort)), 1 + len(cohort) // STAYS_AT_ONCE)
        batches = map(Collator(cohort, layout).__getitem__, groups)
        columns = zip(*((b.static, b.series[b.valid]) for b in batches), strict=True)
        static, series = map(np.concatenate, columns)
        ids, patients = cohort.ids, cohort.patients
        parts.append(Cohort(layout, ids, patients, cohort.offsets, static, series, labels))
    return Cohort.joined(parts), outcomes


def _union(features: Iterable[Feature]) -> tuple[Feature, ...]:
    found: dict[str, Feature] = {}
    for feature in features:
        first = found.setdefault(feature.name, feature)
        if first.unit and feature.unit and first.unit != feature.unit:
            raise InputError(
                f"'{feature.name}' is in '{first.unit}' in one source and in '{feature.unit}' in "
                "another. Convert it, or put it in data.drop."
            )
        if first.categories and feature.categories:
            spelling = {fold_name(name): name for name in feature.categories + first.categories}
            found[feature.name] = replace(first, categories=tuple(sorted(spelling.values())))
    return tuple(found.values())
