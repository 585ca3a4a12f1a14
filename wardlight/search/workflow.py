"""A search: trials train in this process on data that is read once, and only the winner is tested.

Each fold has a search of its own. One fold's validation patients are another's test patients, so
their scores may steer neither the other's winner nor which points it tries.
"""

import json
import shutil
import time
from collections.abc import Mapping
from functools import partial
from itertools import count
from math import inf
from pathlib import Path
from typing import Any

import optuna
import pandas as pd
from lightning.pytorch import Trainer

from datamodules.core.cohort import Cohort
from datamodules.core.errors import InputError
from datamodules.io.storage import atomic, write_table, write_text
from wardlight.config.compose import configure, dump
from wardlight.config.settings import Settings
from wardlight.run import assembly, frames, sources, workflow
from wardlight.run.folder import Run, new_run
from wardlight.run.folds import Fold
from wardlight.run.launch import launch, needs_launch
from wardlight.run.stopping import stoppable
from wardlight.run.terminal import say
from wardlight.run.tracking import tracked
from wardlight.run.trainers import make_trainer
from wardlight.search.plan import Plan
from wardlight.search.space import tidy
from wardlight.search.trials import Pruning, Trial, next_point

MOST_FAILURES = 5
"""If so many come first, the fault is not with the points."""
MOST_PRINTED = 10
STATES = ("complete", "pruned", "failed")


def search(overrides: Mapping[str, Any]) -> Run:
    plan = Plan.of(overrides)
    samples = [plan.settings(point) for point in plan.samples()]
    first = samples[0]
    with stoppable(), workflow.quiet():
        trainer, cohorts = make_trainer(first.trainer, [], []), Cohorts()
        must_launch, leader = needs_launch(trainer), trainer.is_global_zero
        for settings in samples:
            make_trainer(settings.trainer, [], [])
            Fold(settings, cohorts.of(settings), 0)
        folder = plan.resumed
        if leader:
            run = Run(folder) if folder else new_run(first.run_dir, f"{first.experiment}_search")
            workflow.check_data(run, cohorts.of(first))
            if not folder:
                frames.keep(first.data, run)
            plan, folder = plan.anchored(first), run.folder
            plan.write(folder)
        if must_launch:
            del cohorts
            with workflow.resumable(run, True):
                code = {key: plan.overrides[key] for key in ("model",) if key in plan.overrides}
                launch(run, trainer.num_devices, code)
            return run
        trainer.strategy.setup_environment()
        run = Run(Path(trainer.strategy.broadcast(str(folder))))
        with workflow.sole_writer(run, leader), workflow.resumable(run, leader):
            winner = Search(plan, run, first, cohorts, trainer).finish()
        del cohorts
    return workflow.run(configure({"resume": run.folder} | winner.named_code))


class Cohorts:
    """The data, read again only for a model whose defaults read it another way."""

    def __init__(self) -> None:
        self._read: dict[str, list[Cohort]] = {}

    def of(self, settings: Settings) -> list[Cohort]:
        if (key := repr(sources.source(settings.data))) not in self._read:
            self._read[key] = sources.cohorts(settings.data)
        return self._read[key]


class Search:
    """With several processes, all train each trial. The first decides, and writes the records."""

    def __init__(
        self, plan: Plan, run: Run, first: Settings, cohorts: Cohorts, trainer: Trainer
    ) -> None:
        self.plan, self.run, self.cohorts, self.strategy = plan, run, cohorts, trainer.strategy
        self.leader, self.seed, self.folds = trainer.is_global_zero, first.seed, first.folds
        self.processes = trainer.world_size
        self.parts = first.folds + (first.folds > 1)
        """The folds, and the final refit."""

    def finish(self) -> Settings:
        """Returns the settings of the model that the run keeps."""
        self._say(f"Run folder: {self.run.folder}")
        searched = [self._search(fold) for fold in range(self.parts)]
        table = _table(searched)
        winners = table["setting"][table["winner"]].tolist()
        settings = self.plan.settings(searched[-1][winners[-1]].point)
        if self.leader:
            write_table(self.run.folder / "search.csv", table)
            best = table.groupby("fold").head(MOST_PRINTED).dropna(axis=1, how="all")
            chosen_by = next(iter(searched[-1][winners[-1]].scores))
            shown = best.to_string(index=False, na_rep="", float_format="{:.4g}".format)
            say(f"Validation scores, chosen by {chosen_by}:\n{shown}")
            for fold, number in enumerate(winners):
                self._promote(self._run_of(number), fold)
            # This file comes last, and makes the folder an ordinary run that awaits its test.
            write_text(self.run.folder / "config.yaml", dump(settings))
        self.strategy.barrier()
        return settings

    def _search(self, fold: int) -> list[Trial]:
        if self.parts > 1:
            self._say("Final refit" if fold == self.folds else f"Fold {fold + 1} of {self.folds}")
        done: list[Trial] = []
        for number in count():
            trial = self.strategy.broadcast(self._next(fold, done) if self.leader else None)
            if trial is None:
                break
            if trial.state == "running":
                self._train(fold, number, trial, done)
            done.append(trial)
            if len(done) == MOST_FAILURES and all(own.state == "failed" for own in done):
                break
        if not any(trial.state == "complete" for trial in done):
            raise InputError(f"No trial of the search succeeded. {done[-1].cause}")
        return done

    def _next(self, fold: int, done: list[Trial]) -> Trial | None:
        if begun := Trial.read(self._record(fold, len(done))):
            return begun
        seconds = 60 * (self.plan.budget.minutes or inf) / self.parts
        is_late = sum(trial.seconds for trial in done) >= seconds
        if len(done) >= self.plan.trials or (is_late and any(t.state == "complete" for t in done)):
            return None
        point = next_point(self.plan, done, (self.seed, fold))
        return None if point is None else Trial(point)

    def _train(self, fold: int, number: int, trial: Trial, done: list[Trial]) -> None:
        total = "" if self.plan.trials == inf else f" of {self.plan.trials}"
        words = " ".join(f"{key}={tidy(value, 4)}" for key, value in trial.point.items())
        self._say(f"Trial {number + 1}{total}: {words}")
        own, began = self._run_of(number), time.monotonic() - trial.seconds
        keep = partial(self._keep, trial, self._record(fold, number), began)
        keep()
        settings = self.plan.settings(trial.point)
        try:
            trained = Fold(settings, self.cohorts.of(settings), fold)
            with tracked(own, trained, self.leader) as loggers:
                try:
                    trained.train(own, [*loggers], Pruning(self.plan, done, trial, keep))
                except optuna.TrialPruned:
                    trial.state = "pruned"
            if trial.state == "running":
                trial.state, trial.scores = "complete", self._scores(own.fold(fold))
        except InputError as error:
            # An estimator is fitted in one process, and the others would wait for it for ever.
            if self.processes > 1 and assembly.is_estimator(settings):
                raise
            trial.state, trial.cause = "failed", str(error)
        keep()
        score = [f"{name} {value:.4f}" for name, value in trial.scores.items()][:1]
        self._say(f"  {trial.state}: {trial.cause or score[0]}")

    def _scores(self, folder: Path) -> dict[str, float]:
        file = folder / "model/validation.json"
        own = json.loads(file.read_text()) if self.leader else {}
        scores: dict[str, float | None] = self.strategy.broadcast(own)
        if next(iter(scores.values()), None) is None:
            raise InputError("The validation patients are too few to score. Add some.")
        return {name: value for name, value in scores.items() if value is not None}

    def _keep(self, trial: Trial, file: Path, began: float) -> None:
        trial.seconds = time.monotonic() - began
        if self.leader:
            trial.write(file)

    def _promote(self, winner: Run, fold: int) -> None:
        with atomic(self.run.fold(fold)) as scratch:
            shutil.copytree(winner.fold(fold), scratch)
        name = "refit" if fold == self.folds else f"fold-{fold}"
        for file in (winner.folder / "checkpoints").glob(f"{name}.ckpt"):
            shutil.copy(file, self.run.folder / "checkpoints")

    def _run_of(self, number: int) -> Run:
        return Run(self.run.folder / "search" / str(number))

    def _record(self, fold: int, number: int) -> Path:
        return self._run_of(number).folder / f"trial-{fold}.json"

    def _say(self, text: str) -> None:
        if self.leader:
            say(text)


def _table(searched: list[list[Trial]]) -> pd.DataFrame:
    """Each fold's trials, from its winner down. Of equal scores, the earlier wins."""
    rows = []
    for fold, trials in enumerate(searched):
        ranked = sorted(
            enumerate(trials),
            key=lambda pair: (STATES.index(pair[1].state), -(pair[1].value or 0)),
        )
        rows += [
            {"fold": fold, "setting": number, **trial.point, **trial.scores}
            | {"winner": place == 0, "state": trial.state, "seconds": round(trial.seconds, 1)}
            | {"cause": trial.cause or None}
            for place, (number, trial) in enumerate(ranked)
        ]
    return pd.DataFrame(rows)
