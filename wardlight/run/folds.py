"""One fold: train on its patients, save the model, then score and explain its test patients."""

import shutil
import zipfile
from dataclasses import asdict, replace
from pathlib import Path

import torch
from lightning.pytorch.callbacks import Callback, ModelCheckpoint
from lightning.pytorch.loggers import Logger

from callbacks.base import Explaining
from datamodules.core.cohort import Cohort
from datamodules.core.errors import InputError
from datamodules.core.schema import Schema
from datamodules.core.splits import Split, split_patients
from datamodules.io.storage import atomic, write_json, write_table, write_text
from wardlight.config.compose import OWN_MAPPING, dump
from wardlight.config.settings import Settings
from wardlight.inference import provenance
from wardlight.run import assembly, fitting
from wardlight.run.explainers import explainers
from wardlight.run.finetuning import Origin
from wardlight.run.folder import Run
from wardlight.run.terminal import say
from wardlight.run.trainers import make_trainer
from wardlight.scoring import subgroups
from zoo import saving
from zoo.classifier import Classifier
from zoo.core.estimator import Estimator


class Fold:
    """Fold number `settings.folds` is the final refit, which holds no patient back for testing."""

    def __init__(
        self,
        settings: Settings,
        as_read: list[Cohort],
        number: int,
        fixed: dict[str, torch.Tensor] | None = None,
    ) -> None:
        """`fixed` holds another model's frozen backbone, to use in place of a download."""
        self.settings, self.number, self.as_read = settings, number, as_read
        self.is_refit = number == settings.folds
        self.name = "refit" if self.is_refit else f"fold-{number}"
        data, cohorts = settings.data, [assembly.for_model(settings, each) for each in as_read]
        self.origin = None if settings.pretrained is None else Origin(settings)
        self.data = fitting.datamodule(settings, cohorts, self._split(cohorts[0]))
        torch.manual_seed(settings.seed)
        self.model = (
            self.origin.start(self.data)
            if self.origin
            else assembly.model(settings, self.data.schema)
        )
        if fixed:
            self.model.load_state_dict(fixed, strict=False)
        if settings.resume is None:
            self.model.fixed_arrays()  # so that a failed download stops the run before it begins
        subgroups.check(cohorts[-1], data.subgroups)
        for callback in self._explainers(None):
            callback.check(self.model)
        asked = max(settings.explainer.hour or 0, settings.explainer.since or 0)
        lengths = self.data.collators["test"].cohort.lengths[self.data.cases["test"]]
        if len(lengths) and asked >= lengths.max():
            raise InputError(f"No test stay reaches hour {asked}. Explain an earlier one.")

    def _split(self, cohort: Cohort) -> Split:
        settings, data = self.settings, self.settings.data
        if self.origin and settings.is_external:
            return self.origin.external_split(cohort)
        split = split_patients(
            cohort,
            seed=settings.seed if data.split_seed is None else data.split_seed,
            validation=data.validation_share,
            test=0 if self.is_refit or data.test_path else data.test_share,
            folds=1 if self.is_refit else settings.folds,
            fold=self.number,
        )
        if assembly.is_estimator(settings):
            return fitting.without_validation(
                cohort, split, assembly.cross_validated_below(settings)
            )
        return split

    def train(self, run: Run, loggers: list[Logger], *more: Callback) -> None:
        folder = run.fold(self.number) / "model"
        file = run.folder / "checkpoints" / f"{self.name}.ckpt"
        checkpoint = ModelCheckpoint(
            file.parent, file.stem, enable_version_counter=False, save_on_train_epoch_end=True
        )
        callbacks = [checkpoint, *self._explainers(run), *more]
        trainer = make_trainer(self.settings.trainer, callbacks, loggers)
        if trainer.strategy.broadcast(folder.exists()):
            return
        settings, seen = self.settings, self.data.seen
        if self.origin and settings.is_external:
            scores = self.origin.validate(self.model, self.data)
            seen = seen if scores else self.origin.seen
        elif not isinstance(self.model, Estimator):
            saved = file if trainer.strategy.broadcast(_is_whole(file)) else None
            if self.origin:
                scores = self.origin.train(self.model, self.data, trainer, saved)
            else:
                module = Classifier(self.model, **asdict(settings.optimizer), seed=settings.seed)
                trainer.fit(module, datamodule=self.data, ckpt_path=saved, weights_only=True)
                scores = module.validation
        elif trainer.is_global_zero:
            if trainer.world_size > 1:
                say(f"model={self.model.name} is no network, and is fitted in one process.")
            scores = fitting.fit_estimator(self.settings, self.model, self.data)
        if trainer.is_global_zero:
            for logger in loggers:
                logger.log_metrics({f"val/final/{name}": value for name, value in scores.items()})
            with atomic(folder) as scratch:
                saving.save(self.model, scratch)
                provenance.write(seen, scratch, folder.parent)
                write_text(scratch / "config.yaml", dump(self.settings, paths=False))
                if (mapping := Path(settings.data.mapping or "")).suffix:
                    shutil.copyfile(mapping, scratch / OWN_MAPPING)
                write_json(scratch / "validation.json", scores)
                write_json(scratch / "columns.json", self._columns().to_dict())
        trainer.strategy.barrier()

    def test(self, run: Run, loggers: list[Logger]) -> None:
        """The saved model is scored. The predictions come last, and mark the fold done."""
        folder = run.fold(self.number)
        model = saving.load(folder / "model", self.settings.code)
        # After a search, the fold's winner may have selected other features than these settings do.
        self.data.use(model.schema)
        module = Classifier(model)
        trainer = make_trainer(self.settings.trainer, [*self._explainers(run)], loggers)
        trainer.test(module, datamodule=self.data, verbose=False)
        if trainer.is_global_zero:
            table = self.data.collators["test"].cohort.named(module.scored)
            table.insert(int(table.columns.isin(["time", "label"]).argmax()), "fold", self.number)
            write_table(folder / "predictions.parquet", table)
        trainer.strategy.barrier()

    def _columns(self) -> Schema:
        """How new files are to be read: the source's columns, with the model's vocabulary."""
        layout, fitted = self.as_read[0].layout, self.data.schema
        used = {
            f.name for f in (fitted if fitted.task.kind == layout.task.kind else layout).features
        }
        words = {f.name: f.categories or () for f in fitted.features}
        static, series = (
            tuple(
                replace(f, categories=f.categories and words.get(f.name, ()))
                for f in features
                if f.name in used
            )
            for features in (layout.static, layout.series)
        )
        return Schema(layout.task, static, series)

    def _explainers(self, run: Run | None) -> list[Explaining]:
        """Without a `run` they write nothing, and serve to check the settings."""
        settings, own = self.settings, self.settings.explainer
        callbacks = explainers(
            settings.explain,
            replace(own, cases=-(-own.cases // settings.folds)),
            self.model,
            run.fold(self.number) if run else None,
            is_first=self.number == 0,
            seed=settings.seed,
            progress=settings.trainer["enable_progress_bar"],
        )
        for callback in callbacks:
            callback.on_failure = run.note_missing if run else None
        return callbacks


def _is_whole(checkpoint: Path) -> bool:
    """Without a whole one the fold trains from its start, and comes to the same weights."""
    try:
        with zipfile.ZipFile(checkpoint) as packed:
            return packed.testzip() is None
    except OSError, zipfile.BadZipFile:
        return False
