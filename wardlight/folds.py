"""One fold: train on its patients, save the model, then score and explain its test patients."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint, RichProgressBar
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.io import TorchCheckpointIO
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from callbacks import Attributions, ConceptRelevance, LatentProjection
from callbacks.base import Explaining
from datamodules.cohort import Cohort
from datamodules.errors import InputError
from datamodules.module import CohortDataModule
from datamodules.storage import atomic, write_table
from explain.method import Question, make_method
from wardlight.config import dump
from wardlight.runs import Run
from wardlight.settings import Settings
from zoo import saving
from zoo.calibration import calibrate
from zoo.classifier import Classifier
from zoo.estimator import Estimator
from zoo.model import Model
from zoo.predictions import with_ids


class WholeCheckpoints(TorchCheckpointIO):
    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        with atomic(Path(path)) as scratch:
            torch.save(checkpoint, scratch)


class ProgressBar(RichProgressBar):
    def get_metrics(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return {k: v for k, v in super().get_metrics(*args, **kwargs).items() if k != "v_num"}


def make_trainer(settings: Settings, callbacks: list[Callback], loggers: list[Any]) -> Trainer:
    arguments: dict[str, Any] = {"num_sanity_val_steps": 0, "enable_model_summary": False}
    arguments |= settings.trainer
    arguments["enable_checkpointing"] = any(isinstance(c, ModelCheckpoint) for c in callbacks)
    try:
        return Trainer(
            **arguments,
            callbacks=callbacks + [ProgressBar()] * settings.trainer["enable_progress_bar"],
            logger=loggers or False,
            plugins=[WholeCheckpoints()],
            use_distributed_sampler=False,
        )
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise InputError(f"A trainer.* setting is wrong: {' '.join(str(error).split())}") from error


class Fold:
    """Fold number `settings.folds` is the final refit, which holds no patient back for testing."""

    def __init__(
        self, settings: Settings, cohort: Cohort, test: Cohort | None, number: int
    ) -> None:
        self.settings, self.number, data = settings, number, settings.data
        self.is_refit = number == settings.folds
        self.name = "refit" if self.is_refit else f"fold-{number}"
        self.data = CohortDataModule(
            cohort,
            test,
            batch_size=data.batch_size,
            validation_share=data.validation_share,
            test_share=0 if self.is_refit else data.test_share,
            folds=1 if self.is_refit else settings.folds,
            fold=number,
            seed=settings.seed,
            split_seed=data.split_seed,
            workers=data.workers,
            public=data.public,
        )
        torch.manual_seed(settings.seed)
        self.model: Model = saving.build(schema=self.data.schema, **settings.model)
        for callback in self._explainers(None):
            callback.check(self.model)
        asked = max(settings.explainer.hour or 0, settings.explainer.since or 0)
        lengths = self.data.collators["test"].cohort.lengths[self.data.cases["test"]]
        if len(lengths) and asked >= lengths.max():
            raise InputError(f"No test stay reaches hour {asked}. Explain an earlier one.")

    def train(self, run: Run, loggers: list[Logger]) -> None:
        folder = run.fold(self.number) / "model"
        file = run.folder / "checkpoints" / f"{self.name}.ckpt"
        checkpoint = ModelCheckpoint(
            file.parent, file.stem, enable_version_counter=False, save_on_train_epoch_end=True
        )
        explainers = self._explainers(run.fold(self.number))
        trainer = make_trainer(self.settings, [checkpoint, *explainers], loggers)
        if trainer.strategy.broadcast(folder.exists()):
            return
        if not isinstance(self.model, Estimator):
            trainer.fit(
                Classifier(self.model, **asdict(self.settings.optimizer), seed=self.settings.seed),
                datamodule=self.data,
                ckpt_path=file if trainer.strategy.broadcast(file.exists()) else None,
                weights_only=True,
            )
        elif trainer.is_global_zero:
            print(f"model={self.model.name} is fitted by scikit-learn, in one process.")
            self.model.fit(self.data.batches("train"), self.settings.seed)
            calibrate(self.model, lambda: self.data.batches("validation"))
        if trainer.is_global_zero:
            with atomic(folder) as scratch:
                saving.save(self.model, scratch)
                (scratch / "config.yaml").write_text(dump(self.settings, paths=False), "utf-8")
        trainer.strategy.barrier()

    def test(self, run: Run, loggers: list[Logger]) -> None:
        """The saved model is scored. The predictions come last, and mark the fold done."""
        folder = run.fold(self.number)
        module = Classifier(saving.load(folder / "model"))
        trainer = make_trainer(self.settings, [*self._explainers(folder)], loggers)
        trainer.test(module, datamodule=self.data, verbose=False)
        if trainer.is_global_zero:
            table = with_ids(module.scored, self.data.collators["test"].cohort.ids)
            table.insert(list(table).index("label"), "fold", self.number)
            write_table(folder / "predictions.parquet", table)
        trainer.strategy.barrier()

    def _explainers(self, folder: Path | None) -> list[Explaining]:
        settings, own = self.settings, self.settings.explainer
        every, callbacks = own.every_n_epochs, list[Explaining]()
        if self.model.forecasts_concepts:
            callbacks.append(ConceptRelevance(folder, every))
        if settings.explain:
            callbacks.append(
                Attributions(
                    [make_method(name, **getattr(own, name)) for name in settings.explain],
                    folder,
                    -(-own.cases // settings.folds),
                    every,
                    Question(own.hour, own.since, own.concept),
                    settings.seed,
                    settings.trainer["enable_progress_bar"],
                )
            )
            # Each fold's model has a space of its own, so one fold is shown.
            if self.number == 0 and own.latent_cases:
                callbacks.append(
                    LatentProjection(own.layer, folder, own.latent_cases, every, settings.seed)
                )
        return callbacks
