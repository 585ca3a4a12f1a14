"""A whole run: read, train each fold, gather the results, report. Any step can be resumed."""

import logging
import os
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from filelock import FileLock, Timeout
from lightning.pytorch import Trainer

from datamodules.core.cohort import Cohort
from datamodules.core.errors import InputError
from datamodules.core.patients import patients_in
from datamodules.io.storage import sweep, write_text
from wardlight.config.compose import dump
from wardlight.config.settings import Settings
from wardlight.report.wording import split_notes
from wardlight.run import frames, sources
from wardlight.run.comparing import score_peers
from wardlight.run.folder import Run, new_run
from wardlight.run.folds import Fold
from wardlight.run.launch import LAUNCHED, launch, needs_launch
from wardlight.run.results import write_results
from wardlight.run.stopping import stoppable
from wardlight.run.terminal import describe_cohort, say, show_results
from wardlight.run.tracking import tracked
from wardlight.run.trainers import make_trainer

SPLITS = "linked"
"""Marks a run whose splits keep near copies together, as those of 0.2 did not."""

# Advice that does not apply: batches are cut from memory, and logged figures are already pooled.
NOISE = (
    ".*does not have many workers",
    ".*smaller than the logging interval",
    ".*sync_dist=True",
    ".*exists and is not empty",
    ".*in eval mode at the start of training",
    ".*LeafSpec",
    "IProgress not found",
    ".*(GPU|MPS) available but not used",
    ".*it is recommended to use `Trainer\\(devices=1",
    ".*but have no logger configured",
)


def run(settings: Settings) -> Run:
    with stoppable(), quiet():
        trainer = make_trainer(settings.trainer, [], [])
        must_launch = needs_launch(trainer)
        with _opened(settings, trainer.is_global_zero) as own:
            cohorts = sources.cohorts(settings.data)
            first = Fold(settings, cohorts, 0)
        if own is not None:
            check_data(own, cohorts)
        if must_launch and own is not None:
            del cohorts, first
            with resumable(own, True):
                launch(own, trainer.num_devices, settings.named_code)
            return own
        trainer.strategy.setup_environment()
        folder = Run(Path(trainer.strategy.broadcast(str(own and own.folder))))
        with sole_writer(folder, own is not None), resumable(folder, own is not None):
            _finish(folder, first, trainer)
        return folder


@contextmanager
def _opened(settings: Settings, active: bool) -> Iterator[Run | None]:
    """A new run can be resumed from its first moment, but a mistake in it leaves no folder."""
    if not active or settings.resume is not None:
        yield Run(Path(str(settings.resume))) if active else None
        return
    existed = settings.run_dir is not None and Path(settings.run_dir).exists()
    opened = new_run(settings.run_dir, f"{settings.experiment}_{settings.model_name}")
    try:
        frames.keep(settings.data, opened)
        write_text(opened.folder / "config.yaml", dump(settings))
        with resumable(opened, True):
            yield opened
    except InputError:
        shutil.rmtree(opened.folder / frames.FOLDER, ignore_errors=True)
        for name in ("config.yaml", ".gitignore"):
            (opened.folder / name).unlink(missing_ok=True)
        if not existed:
            opened.folder.rmdir()
        raise


def check_data(run: Run, cohorts: list[Cohort]) -> None:
    """A run goes on only with the cases, and so the splits, with which it began."""
    file, digests = run.folder / "checkpoints/data.txt", [each.digest() for each in cohorts]
    if not file.exists():
        write_text(file, " ".join([*digests, SPLITS]))
    if run.report.exists() or (stored := file.read_text().split()) == [*digests, SPLITS]:
        return
    anew = f"start a new run with config={run.folder / 'config.yaml'}."
    if SPLITS in stored:
        raise InputError(f"The data has changed since {run.folder} began. Restore it, or {anew}")
    is_plain = all(c.sets is None and not patients_in(c).joined for c in cohorts)
    if stored != digests or not is_plain or len(cohorts) > 1:
        raise InputError(
            f"{run.folder} began under Wardlight 0.2, which read or split this data otherwise. "
            f"Its models may have seen the test patients. Finish it with that release, or {anew}"
        )


@contextmanager
def resumable(run: Run, active: bool) -> Iterator[None]:
    try:
        with stoppable():
            yield
    except KeyboardInterrupt:
        # Where this process is a rank that `launch` started, its parent says so.
        if active and LAUNCHED not in os.environ:
            say(f"Stopped. To go on: resume={run.folder}")
        raise
    except OSError as error:
        raise OSError(f"{error}. Once that is mended: resume={run.folder}") from error


def _finish(run: Run, first: Fold, trainer: Trainer) -> None:
    settings, cohorts, leader = first.settings, first.as_read, trainer.is_global_zero

    def is_tested(number: int) -> bool:
        return bool(trainer.strategy.broadcast(leader and run.is_tested(number)))

    if not trainer.strategy.broadcast(run.report.exists()):
        if leader and settings.test:
            describe_cohort(cohorts[0], run)
            for note in split_notes(first.data.split) + (
                first.origin.notes if first.origin else []
            ):
                say(note)
        for number in range(settings.folds + (settings.folds > 1)):
            is_last = number == settings.folds or settings.folds == 1
            if not is_last and is_tested(number):
                continue
            fold = Fold(settings, cohorts, number) if number else first
            if leader and settings.folds > 1:
                say("Final refit" if fold.is_refit else f"Fold {number + 1} of {settings.folds}")
            with tracked(run, fold, leader) as loggers:
                fold.train(run, [*loggers])
                if settings.test and not fold.is_refit and not is_tested(number):
                    score_peers(run, fold, leader)
                    fold.test(run, [*loggers])
                if settings.test and is_last and leader:
                    write_results(run, fold, loggers)
    if leader and settings.test:
        show_results(run)


@contextmanager
def sole_writer(run: Run, active: bool) -> Iterator[None]:
    lock = FileLock(run.folder / "checkpoints" / "lock", timeout=0)
    try:
        if active:
            lock.acquire()
            sweep(run.folder)
    except Timeout as error:
        raise InputError(
            f"{run.folder} is still running. Let it end before resuming it."
        ) from error
    try:
        yield
    finally:
        lock.release()


@contextmanager
def quiet() -> Iterator[None]:
    """Silence Lightning's chatter, and leave the caller's random generator as it was."""
    logs = [logging.getLogger(f"lightning.{name}") for name in ("pytorch", "fabric")]
    levels = [log.level for log in logs]
    with warnings.catch_warnings(), torch.random.fork_rng(devices=[]):
        for message in NOISE:
            warnings.filterwarnings("ignore", message)
        try:
            for log in logs:
                log.setLevel(logging.WARNING)
            yield
        finally:
            for log, level in zip(logs, levels, strict=True):
                log.setLevel(level)
