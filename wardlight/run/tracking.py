"""W&B runs that record nothing about the machine, the command line or the user's files."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from statistics import fmean
from typing import Any

import pandas as pd
from lightning.pytorch.loggers import WandbLogger

from callbacks.dashboard import Dashboard
from datamodules.core.task import Task
from datamodules.io.cache import cache_folder, fingerprint
from explain.results import Explanations
from wardlight import __version__
from wardlight.config.compose import flat
from wardlight.inference.pretrained import shipped
from wardlight.report.curves import curves
from wardlight.report.validation import design
from wardlight.run.folder import Run
from wardlight.run.folds import Fold

QUIET = {
    "console": "off",
    "silent": True,
    "host": "wardlight",
    "program": "wardlight",
    "disable_git": True,
    "disable_code": True,
    "disable_job_creation": True,
    "save_code": False,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
}
PATIENCE = {"WANDB_INIT_TIMEOUT": "20", "WANDB_FINISH_TIMEOUT": "120"}
UNREACHABLE = (
    "the online W&B run, as W&B was unreachable or had no login. It is kept offline: run "
    "`wandb login`, and `wandb sync` on the run folder's wandb/offline-run-*."
)
SAFE_TEXT = (
    "experiment", "model.name", "encoder.summaries", "explain", "trainer.precision",
    "finetune.freeze",
)  # fmt: skip
ONLY_IN_TABLE = re.compile(
    r"precision|npv|calibration_(error|intercept)|warning_hours|interval_width|.*_by_.*"
)
"""Scores that get no key of their own."""
LOSS_PART = re.compile(r"((?:train|val)/[^/]+)/.+")


class CompactLogger(WandbLogger):
    """A loss that has a part for each organ or variable is logged as their mean."""

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        # Only what the Trainer itself logs comes with its epoch.
        if "epoch" in metrics:
            groups: dict[str, list[float]] = {}
            for key, value in metrics.items():
                groups.setdefault(LOSS_PART.sub(r"\1", key), []).append(value)
            metrics = {key: fmean(values) for key, values in groups.items()}
        super().log_metrics(metrics, step)


def public_config(fold: Fold) -> dict[str, Any]:
    """Numbers, the outcome's name, and the texts that come from the project's own vocabulary."""
    settings, cohort, task = fold.settings, fold.as_read[0], fold.model.task
    pairs = flat(asdict(settings) | {"model": settings.model | {"name": settings.model_name}})
    origin = settings.pretrained
    return {k: v for k, v in pairs if isinstance(v, int | float) or k in SAFE_TEXT} | {
        "outcome": task.outcome,
        "target_type": task.target_type,
        "data.kind": settings.data.kind,
        "data.simulated": cohort.simulated,
        "data.cases": sum(map(len, fold.as_read)),
        "split": design(settings, cohort),
        "fold": fold.name,
        # Any other model is named by a path.
        "pretrained": origin if origin is None or origin in shipped() else "own",
        "version": __version__,
    }


def log_results(
    board: Dashboard,
    metrics: Mapping[str, Any],
    rows: pd.DataFrame,
    task: Task,
    explanations: Explanations | None,
) -> None:
    """The scores over all folds. `rows` are those that were scored."""
    scores, patients = metrics["test"], metrics["cohort"]["test_patients"]
    keyed = (name for name in scores if not ONLY_IN_TABLE.fullmatch(name))
    board.numbers({f"scores/{name}": scores[name]["value"] for name in keyed}, patients)
    table = pd.DataFrame([{"score": name} | found for name, found in scores.items()])
    board.table("scores/intervals", table, patients)
    groups = [
        {"feature": feature, "group": group, "patients": found["patients"], "score": name} | own
        for feature, by_group in metrics["subgroups"].items()
        for group, found in by_group.items()
        for name, own in found.items()
        if name in scores
    ]
    if groups:
        # A group's name is a value from the user's file, such as a ward or a doctor.
        board.table("scores/subgroups", pd.DataFrame(groups), patients=1)
    for name, curve, lines in curves(rows, task, metrics["calibration_curve"]):
        board.line(f"curves/{name}", curve, patients // lines)
    # A single fold's callbacks have logged these already.
    if metrics["folds"] > 1 and explanations is not None:
        board.explanations(explanations)
    if metrics["folds"] > 1 and "concepts" in metrics:
        board.concepts(metrics["concepts"], patients)


@contextmanager
def tracked(run: Run, fold: Fold, active: bool) -> Iterator[list[WandbLogger]]:
    """The loggers for one fold of a run. All folds share a W&B group."""
    settings = fold.settings
    if not active or settings.wandb.mode == "disabled":
        yield []
        return
    os.environ["WANDB_ERROR_REPORTING"] = "false"
    os.environ.setdefault("WANDB_SILENT", "true")
    for variable, seconds in PATIENCE.items():
        os.environ.setdefault(variable, seconds)
    # Staged tables and artifacts would otherwise lie where other users can read them.
    for variable in ("WANDB_DATA_DIR", "WANDB_CACHE_DIR"):
        os.environ.setdefault(variable, str(cache_folder("wandb")))
    import wandb

    config = public_config(fold)
    outcome = re.sub(r"\W+", "_", config["outcome"])[:40].strip("_")
    words = settings.experiment, outcome, settings.model_name, config["split"]
    group = f"{'-'.join(words)}-seed{settings.seed}-{fingerprint([], str(run.folder))[:4]}"
    own: dict[str, Any] = asdict(settings.wandb)
    begin = partial(
        wandb.init,
        dir=run.folder,
        group=group,
        name=f"{group}-{fold.name}" if settings.folds > 1 else group,
        job_type=fold.name.partition("-")[0],
        config=config,
        reinit="create_new",
        settings=wandb.Settings(**QUIET),  # type: ignore[arg-type]
    )
    offline: dict[str, Any] = own | {"mode": "offline"}
    try:
        session = begin(**(offline if UNREACHABLE in run.missing else own))
    except wandb.Error:
        run.note_missing(UNREACHABLE)
        session = begin(**offline)
    # As a context manager, the session would print a traceback for Ctrl-C or a full disk.
    status = 1
    try:
        # Runs with other batch sizes take other numbers of steps, and would not overlay.
        for part in ("train", "val"):
            session.define_metric(f"{part}/*", step_metric="epoch")
        yield [CompactLogger(experiment=session, save_dir=run.folder)]
        status = 0
    finally:
        session.finish(status)
