"""The folds' results -> the files at the top of the run folder."""

import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from lightning.pytorch.loggers import WandbLogger

from callbacks.dashboard import Dashboard
from datamodules.core.patients import patients_by_id
from datamodules.io.storage import atomic, write_json, write_table, write_text
from explain.checks import marks
from explain.results import Explanations
from explain.views import concepts
from explain.views.pick import submodular_pick
from wardlight.comparison.cases import write_cases
from wardlight.inference import carried, provenance
from wardlight.inference.coverage import without_unassessable
from wardlight.report import methods, model_card, write_run_report
from wardlight.run import description, tracking
from wardlight.run.folder import Run
from wardlight.run.folds import Fold
from wardlight.run.gains import gains
from wardlight.scoring import subgroups
from wardlight.scoring.calibration import Calibration
from wardlight.scoring.episodes import with_events
from wardlight.scoring.scores import score
from zoo import saving
from zoo.core.model import Model

REBUILD = "wardlight train config=MODEL_FOLDER/config.yaml data.path=DATA"


def write_results(run: Run, last: Fold, loggers: Sequence[WandbLogger]) -> None:
    """`last` is the fold whose model the run keeps. The report comes last, and marks it done."""
    settings, cohort = last.settings, last.data.collators["test"].cohort
    model = saving.load(run.fold(last.number) / "model", settings.code)
    task, folders = model.task, [run.fold(number) for number in range(settings.folds)]
    table = pd.concat([pd.read_parquet(folder / "predictions.parquet") for folder in folders])
    table = table.sort_values("id", kind="stable", ignore_index=True)
    table = with_events(table)
    write_table(run.folder / "predictions.parquet", without_unassessable(table, task, cohort))
    write_cases(run, last.as_read[-1], table, settings.data.subgroups)

    times = None if cohort.event_time is None else pd.Series(cohort.event_time, cohort.ids)
    patients = patients_by_id(cohort)
    metrics: dict[str, Any] = {
        "outcome": task.outcome,
        "target_type": task.target_type,
        "model": model.name,
        "scored": "means over the classes" if model.outcome.width > 1 else task.scored,
        "test": score(table, task, patients, times),
        "calibration_curve": {},
        "threshold": model.outcome.operating_point,
        **description.describe(last, model, table),
        "folds": settings.folds,
        "subgroups": subgroups.scores(table, task, cohort, settings.data.subgroups),
        "checks": {},
        "missing": run.missing,
    }
    if not task.estimates:
        calibration = Calibration(task.scored_rows(table), task, patients)
        metrics["test"] |= calibration.scores()
        metrics["calibration_curve"] = calibration.curve()
    if cohort.marks is not None or model.learns_from_marks:
        metrics["marks"] = {"used_in_training": model.learns_from_marks, "scored_on": "test"}
        metrics["cohort"]["notes"].append(marks.TRAINING[model.learns_from_marks])
    if last.origin:
        metrics["pretrained"] = {
            "notes": last.origin.notes,
            "may_have_seen": not last.origin.is_checked,
            "other_outcome": task.estimates or None,
        } | gains(run, last.number, table, task, patients)
    if settings.data.select:
        kept = Counter(
            f.label
            for own in folders
            for f in saving.load(own / "model", settings.code).schema.static
        )
        metrics["selection"] = {f.label: kept[f.label] / len(folders) for f in cohort.layout.static}
    if task.concepts:
        table = cohort.with_observed(table)
    if model.concepts:
        metrics["concepts"] = concepts.summarise(table, model)
    explanations = None
    if explained := [own for own in folders if (own / "explanations/checks.parquet").exists()]:
        explanations = Explanations.join([Explanations.load(folder) for folder in explained])
        explanations.save(run.folder)
        metrics["checks"] = explanations.summary()
        if "lime" in settings.explain:
            metrics["submodular_pick"] = submodular_pick(
                explanations.attributions, explanations.cases
            )
    write_json(run.folder / "metrics.json", metrics)
    tested = carried.Tested(carried.average(table, task), metrics["checks"])
    _publish_model(run, last, model, tested)
    write_text(run.folder / "methods.md", methods.draft(run, settings, model))

    if loggers:
        board = Dashboard(loggers, last.data.public, "test", step=None)
        tracking.log_results(board, metrics, task.scored_rows(table), task, explanations)
        board.model(run.folder / "model", f"{settings.experiment}-{model.name}")
    write_run_report(run, settings, table, explanations, cohort)


def _publish_model(run: Run, last: Fold, model: Model, tested: carried.Tested) -> None:
    settings = last.settings
    for file in run.fold(last.number).glob(provenance.FILE):
        shutil.copy(file, run.folder)
    command = REBUILD + (f" model={Path(settings.model['name']).name}" if settings.code else "")
    if last.origin:
        command += (
            f" pretrained={last.origin.title} trainer.max_epochs={settings.trainer['max_epochs']}"
        )
    with atomic(run.folder / "model") as scratch:
        shutil.copytree(run.fold(last.number) / "model", scratch)
        carried.write(scratch, tested)
        (scratch / "README.md").write_text(model_card(model, run.metrics, command), "utf-8")
