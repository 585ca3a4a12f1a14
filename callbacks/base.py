"""When a callback runs, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from textwrap import shorten
from typing import Any

import numpy as np
import pandas as pd
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.utilities.seed import isolate_rng
from matplotlib.figure import Figure

from callbacks.dashboard import Dashboard
from callbacks.plain import Loader
from datamodules.core.collate import Collator
from datamodules.core.errors import InputError
from datamodules.io.storage import atomic, private_folder
from datamodules.module import CohortDataModule, Part
from explain.figures.style import render
from explain.methods.base import explaining
from zoo.classifier import Classifier, from_all_ranks
from zoo.core.model import Model
from zoo.core.predictions import joined, predict


class Failure(Exception):
    """Of another rank."""


@dataclass
class Occasion:
    model: Model
    datamodule: CohortDataModule | None
    """None for a user's own loader."""
    collator: Collator
    scored: pd.DataFrame
    """Every rank's predictions for this part."""
    is_test: bool
    rank: int
    ranks: int
    dashboard: Dashboard
    folder: Path | None = None
    """Where to write; None on all but the first rank."""

    @property
    def data(self) -> CohortDataModule:
        assert self.datamodule is not None
        return self.datamodule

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

    def figure(self, key: str, draw: Callable[[], Figure], patients: int) -> None:
        self.dashboard.figures(key, {key: draw}, patients)
        self.save_figure(key, draw)

    def save_figure(self, key: str, draw: Callable[[], Figure]) -> None:
        """A user's own project has no report, so there each picture is a file."""
        if self.datamodule is None and self.folder is not None:
            with atomic(self.folder / "figures" / f"{key.replace('/', '-')}.svg") as scratch:
                scratch.write_bytes(render(draw(), "svg"))

    def patients(self, cases: pd.Series) -> int:
        return len(set(self.collator.cohort.patients[cases.unique()]))


class Explaining(Callback, ABC):
    """Runs after testing, and after every n-th epoch's validation if asked.

    It draws nothing from the global random generators, so it cannot change the trained weights.
    """

    def __init__(
        self, folder: str | Path | None, every_n_epochs: int, loader: Loader | None = None
    ) -> None:
        """With a `loader`, it also works on a plain module and its own DataLoader."""
        self.loader = loader
        self.folder = None if folder is None else Path(folder)
        self.every_n_epochs = every_n_epochs
        self.on_failure: Callable[[str], None] | None = None
        """If set, it is told what is missing and why, and training or testing goes on."""

    @abstractmethod
    def run(self, occasion: Occasion) -> None: ...

    def check(self, model: Model) -> None:
        """Refuse a model before any time is spent on training it."""

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        has_cohort = isinstance(getattr(trainer, "datamodule", None), CohortDataModule)
        if isinstance(pl_module, Classifier) and has_cohort:
            self.check(pl_module.model)
        elif isinstance(pl_module, Classifier) or self.loader is None:
            raise InputError(
                f"{type(self).__name__} needs a Classifier, with datamodule=CohortDataModule(...)."
            )

    def on_sanity_check_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """A plain module can be checked only once there are batches. Better before training."""
        if not isinstance(pl_module, Classifier):
            with isolate_rng():
                self._adapted(pl_module, trainer.val_dataloaders)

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

    def _adapted(self, module: LightningModule, loaders: Any) -> tuple[Model, Collator]:
        assert self.loader is not None
        with explaining(module):
            model, collator = self.loader.adapt(module, loaders)
            self.check(model)
        return model, collator

    def _occasion(self, trainer: Trainer, module: LightningModule, part: Part) -> Occasion:
        is_test, rank, ranks = part == "test", trainer.global_rank, trainer.world_size
        if isinstance(module, Classifier):
            data: CohortDataModule = trainer.datamodule  # type: ignore[attr-defined]
            found = module.model, data, data.collators[part], module.scored
            public = data.public
        else:
            loaders = trainer.test_dataloaders if is_test else trainer.val_dataloaders
            model, collator = self._adapted(module, loaders)
            with explaining(model):
                cases = np.arange(len(collator.cohort))[rank::ranks]
                own = [predict(model, batch) for batch in collator.batches(cases)]
            scored = joined([table for share in from_all_ranks(own) for table in share])
            found, public = (model, None, collator, scored), self.loader.public  # type: ignore[assignment, union-attr]
        board = Dashboard(
            trainer.loggers, public, "test" if is_test else "val", trainer.global_step
        )
        return Occasion(*found, is_test, rank, ranks, board)

    def _run(self, trainer: Trainer, module: LightningModule, part: Part, subfolder: str) -> None:
        try:
            with isolate_rng():
                occasion = self._occasion(trainer, module, part)
                if self.folder is not None and trainer.is_global_zero:
                    occasion.folder = self.folder / subfolder
                    if not occasion.folder.exists():
                        private_folder(occasion.folder)
                self.run(occasion)
        except Exception as error:
            # Explainers run other libraries on any model, and no fault of theirs may cost it.
            if self.on_failure is None or isinstance(error, OSError):
                raise
            if trainer.is_global_zero:
                reason = shorten(f"{type(error).__name__}: {error}", 200)
                self.on_failure(f"the results of {type(self).__name__} ({reason}).")
