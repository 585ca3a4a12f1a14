"""Trials, and Optuna's part in them: which point comes next, and when to give one up.

The trials' own files are the only record. The study is built from them anew for each trial, with a
seed of its own, so a search that was killed goes on exactly as an unbroken one does.
"""

import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import optuna
from lightning.pytorch import Callback, LightningModule, Trainer
from optuna.trial import TrialState

from datamodules.io.storage import write_json
from wardlight.search.plan import Plan, Point
from wardlight.search.space import tidy

RANDOM_TRIALS = 5
"""So many come first. Until they are complete, nothing is pruned."""
STAGES, SAFE_STAGES = 10, 3
"""Trials are compared after each tenth of their epochs, from the third on."""
MOST_DRAWS = 1000


@dataclass
class Trial:
    point: Point
    state: Literal["running", "complete", "pruned", "failed"] = "running"
    scores: dict[str, float] = field(default_factory=dict)
    """On validation patients. The first one chooses the winner."""
    curve: dict[str, float] = field(default_factory=dict)
    """That score after each stage of training."""
    seconds: float = 0.0
    cause: str = ""
    """Of a failure."""

    @property
    def value(self) -> float | None:
        return next(iter(self.scores.values()), None)

    def write(self, file: Path) -> None:
        write_json(file, asdict(self))

    @classmethod
    def read(cls, file: Path) -> Trial | None:
        return cls(**json.loads(file.read_text("utf-8"))) if file.exists() else None


def next_point(plan: Plan, done: Sequence[Trial], seed: tuple[int, ...]) -> Point | None:
    """One that has not been tried, if there is any."""
    tried = [trial.point for trial in done]
    if plan.is_grid:
        return next((point for point in plan.grid() if point not in tried), None)
    number = zlib.crc32(repr((*seed, len(done))).encode())
    with _study(plan, done) as study:
        study.sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=number)
        fallback = optuna.samplers.RandomSampler(number)
        for _ in range(MOST_DRAWS):
            asked = study.ask(_distributions(plan))
            if (point := {key: tidy(asked.params[key]) for key in plan.axes}) not in tried:
                return point
            study.sampler = fallback
    return None


def _distributions(plan: Plan) -> dict[str, Any]:
    return {key: axis.distribution for key, axis in plan.axes.items()}


@contextmanager
def _study(plan: Plan, done: Sequence[Trial]) -> Iterator[optuna.Study]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        pruner = optuna.pruners.MedianPruner(RANDOM_TRIALS, SAFE_STAGES)
        study = optuna.create_study(direction="maximize", pruner=pruner)
        study.add_trials(_as_optuna(plan, trial) for trial in done)
        yield study
    finally:
        optuna.logging.set_verbosity(verbosity)


def _as_optuna(plan: Plan, trial: Trial) -> optuna.trial.FrozenTrial:
    # A failure counts as a trial that was given up at once, so that its region is avoided.
    is_complete = trial.state == "complete"
    return optuna.trial.create_trial(
        state=TrialState.COMPLETE if is_complete else TrialState.PRUNED,
        value=trial.value if is_complete else None,
        params=trial.point,
        distributions=_distributions(plan),
        intermediate_values={int(stage): value for stage, value in trial.curve.items()},
    )


class Pruning(Callback):
    """Ends a trial whose best score so far is below the median of the complete ones then.

    `keep` is called whenever the trial's record has grown.
    """

    def __init__(
        self, plan: Plan, done: Sequence[Trial], trial: Trial, keep: Callable[[], None]
    ) -> None:
        self.plan, self.done, self.trial, self.keep = plan, done, trial, keep

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        headline = module.get_submodule("model.outcome").headline
        value = float(trainer.callback_metrics[f"val/{headline}"])
        epochs, stage = trainer.max_epochs or -1, trainer.current_epoch + 1
        stage = stage * STAGES // epochs if epochs > 0 else stage
        if trainer.sanity_checking or value != value:
            return
        self.trial.curve.setdefault(str(stage), value)
        self.keep()
        is_ending = trainer.should_stop or trainer.current_epoch + 1 == epochs
        if trainer.strategy.broadcast(self.plan.prunes and not is_ending and self._lags()):
            self.trial.scores = {str(headline): max(self.trial.curve.values())}
            raise optuna.TrialPruned

    def _lags(self) -> bool:
        with _study(self.plan, self.done) as study:
            return study.pruner.prune(study, _as_optuna(self.plan, self.trial))
