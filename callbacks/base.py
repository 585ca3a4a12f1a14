"""When a callback runs, and what it is given."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.utilities.seed import isolate_rng

from callbacks.dashboard import Dashboard
from datamodules.collate import Collator
from datamodules.errors import InputError
from datamodules.module import CohortDataModule, Part
from datamodules.storage import private_folder
from zoo.classifier import Classifier
from zoo.model import Model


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

    def patients(self, cases: pd.Series) -> int:
        return len(set(self.collator.cohort.patients[cases.unique()]))


class Explaining(Callback, ABC):
    """Runs after testing, and after every n-th epoch's validation if asked.

    It draws nothing from the global random generators, so it cannot change the trained weights.
    """

    def __init__(self, folder: str | Path | None, every_n_epochs: int) -> None:
        self.folder = None if folder is None else Path(folder)
        self.every_n_epochs = every_n_epochs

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
        with isolate_rng():
            self.run(occasion)
