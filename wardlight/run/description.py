"""What `metrics.json` says of the study: its patients, its validation and its size."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from datamodules.core.patients import patients_by_id
from datamodules.core.splits import Split, split_patients
from datamodules.core.task import HourlyTask
from wardlight.report import validation
from wardlight.report.wording import in_words, split_notes
from wardlight.run.folds import Fold
from wardlight.scoring import participants, subgroups
from wardlight.scoring.characteristics import Characteristics
from wardlight.scoring.participants import Part
from zoo.core.model import Model


def describe(last: Fold, model: Model, table: pd.DataFrame) -> dict[str, Any]:
    """`last` is the fold whose `model` the run keeps, and `table` has every fold's predictions."""
    settings, trained, size = last.settings, last.data.collators["train"].cohort, None
    if not settings.is_external:
        candidates = trained.layout if settings.data.select else model.schema
        part = Part(trained, last.data.cases["train"])
        size = participants.sample_size(part, model, len(candidates.features))
    origin = last.origin.title if last.origin else None
    return {
        "validation": validation.describe(settings, trained, origin),
        "sample_size": size,
        "cohort": _cohort(last, model, table),
    }


def _cohort(last: Fold, model: Model, table: pd.DataFrame) -> dict[str, Any]:
    cohorts, ids, credit = last.as_read, table["id"].unique(), last.settings.data.credit
    trained, tested = (last.data.collators[part].cohort for part in ("train", "test"))
    splits = _splits(last)
    parts = _parts(last, splits)
    flow = participants.flow(cohorts, parts, splits)
    # In a long table of ICU values any text can be a variable, so only the model's are named.
    named = model.schema if isinstance(model.task, HourlyTask) else cohorts[0].layout
    characteristics = Characteristics(parts, {feature.name for feature in named.series})
    exclusions = sum((Counter(cohort.exclusions) for cohort in cohorts), Counter[str]())
    notes = [*dict.fromkeys(note for cohort in (trained, tested) for note in cohort.notes)]
    whole = replace(last.data.split, left_out=flow["left_out"])
    return {
        "simulated": trained.simulated,
        "cases": flow["eligible"],
        "classes": dict(sum((Counter(own.class_counts()) for own in cohorts), Counter[str]())),
        "outcomes": in_words(cohorts),
        "columns": trained.audit,
        "characteristics": subgroups.characteristics(trained),
        "characterised": trained.class_counts(),
        "test_cases": len(ids),
        "test_patients": patients_by_id(tested)[ids].nunique(),
        "exclusions": dict(exclusions) | flow["left_out"],
        "notes": notes + split_notes(whole) + [f"Data: {credit}."] * bool(credit),
        "flow": flow,
        "table": characteristics.table(),
        "missingness": characteristics.missingness(),
    }


def _splits(last: Fold) -> list[Split]:
    """Each tested fold's. A resumed run has not made the earlier ones, so they are drawn again."""
    settings, data = last.settings, last.settings.data
    if settings.folds == 1:
        return [last.data.split]
    return [
        split_patients(
            last.data.collators["train"].cohort,
            seed=settings.seed if data.split_seed is None else data.split_seed,
            validation=data.validation_share,
            test=data.test_share,
            folds=settings.folds,
            fold=number,
        )
        for number in range(settings.folds)
    ]


def _parts(last: Fold, splits: list[Split]) -> dict[str, Part]:
    """The cohorts are as read, though the model may have read a log as a table."""
    settings, cases, cohorts = last.settings, last.data.cases, last.as_read
    if len(splits) > 1:
        return {"test": Part(cohorts[0], np.concatenate([split.test for split in splits]))}
    learned = {"training": cases["train"], "validation": cases["validation"]}
    if settings.is_external:
        learned = {"recalibration": cases["validation"]} if settings.finetune.recalibrate else {}
    parts = {name: Part(cohorts[0], own) for name, own in learned.items() if len(own)}
    return parts | {"test": Part(cohorts[-1], cases["test"])}
