"""When a callback runs, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from textwrap import shorten

import pandas as pd
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.utilities.seed import isolate_rng

from callbacks.dashboard import Dashboard
from datamodules.core.collate import Collator
from datamodules.core.errors import InputError
from datamodules.io.storage import private_folder
from datamodules.module import CohortDataModule, Part
from zoo.classifier import Classifier, from_all_ranks
from zoo.core.model import Model


class Failure(Exception):
    """Of another rank."""


@dataclass
class Occasion:
    model: Model
    data: CohortDataModule
    collator: Collator
    scored: pd.DataFrame
    """Every rank's predictions for this part."""
    is_test: bool
    rank: int
    ranks: int
    dashboard: Dashboard
    folder: Path | None
    """Where to write; None on all but the first rank."""

    def from_each_rank[T](self, work: Callable[[], T]) -> list[T]:
        """If the work fails on one rank it fails on all, so that none is left waiting."""
        outcome: T | Failure = Failure("It failed in another process.")
        try:
            outcome = work()
        finally:
            outcomes = from_all_ranks(outcome)
        for failure in (each for each in outcomes if isinstance(each, Failure)):
            raise failure
        return outcomes

    def patients(self, cases: pd.Series) -> int:
        return len(set(self.collator.cohort.patients[cases.unique()]))


class Explaining(Callback, ABC):
    """Runs after testing, and after every n-th epoch's validation if asked.

    It draws nothing from the global random generators, so it cannot change the trained weights.
    """

    def __init__(self, folder: str | Path | None, every_n_epochs: int) -> None:
        self.folder = None if folder is None else Path(folder)
        self.every_n_epochs = every_n_epochs
        self.on_failure: Callable[[str], None] | None = None
        """If set, it is told what is missing and why, and training or testing goes on."""

    @abstractmethod
    def run(self, occasion: Occasion) -> None: ...

    def check(self, model: Model) -> None:
        """Refuse a model before any time is spent on training it."""

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if not isinstance(pl_module, Classifier):
            raise InputError(f"{type(self).__name__} needs a zoo.classifier.Classifier.")
        if not isinstance(getattr(trainer, "datamodule", None), CohortDataModule):
            raise InputError(f"{type(self).__name__} needs datamodule=CohortDataModule(...).")
        self.check(pl_module.model)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        epochs = trainer.current_epoch + 1
        if (
            self.every_n_epochs
            and epochs % self.every_n_epochs == 0
            and not trainer.sanity_checking
        ):
            self._run(trainer, pl_module, "validation", f"epoch-{trainer.current_epoch}")

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._run(trainer, pl_module, "test", "")

    def _run(self, trainer: Trainer, module: LightningModule, part: Part, subfolder: str) -> None:
        assert isinstance(module, Classifier)
        data: CohortDataModule = trainer.datamodule  # type: ignore[attr-defined]
        folder = None
        if self.folder is not None and trainer.is_global_zero:
            folder = self.folder / subfolder
            if not folder.exists():
                private_folder(folder)
        is_test = part == "test"
        prefix = "test" if is_test else "val"
        dashboard = Dashboard(trainer.loggers, data.public, prefix, trainer.global_step)
        ranks = trainer.global_rank, trainer.world_size
        occasion = Occasion(
            module.model,
            data,
            data.collators[part],
            module.scored,
            is_test,
            *ranks,
            dashboard,
            folder,
        )
        try:
            with isolate_rng():
                self.run(occasion)
        except Exception as error:
            # Explainers run other libraries on any model, and no fault of theirs may cost it.
            if self.on_failure is None or isinstance(error, OSError):
                raise
            if trainer.is_global_zero:
                reason = shorten(f"{type(error).__name__}: {error}", 200)
                self.on_failure(f"the results of {type(self).__name__} ({reason}).")
