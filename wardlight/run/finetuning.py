"""A run that starts from a trained model: fine-tuning, or with no epochs external validation."""

from dataclasses import replace
from pathlib import Path
from textwrap import shorten

import numpy as np
from lightning.pytorch import Trainer

from datamodules.core.cohort import Cohort
from datamodules.core.errors import InputError
from datamodules.core.names import fold_name
from datamodules.core.splits import Split, split_patients
from datamodules.module import CohortDataModule
from wardlight.config.settings import Settings
from wardlight.inference import coverage, provenance
from wardlight.inference.misread import refuse_misread
from wardlight.inference.pretrained import locate, refuse_unlabelled, shipped
from wardlight.run import assembly
from wardlight.run.adaptation import Adaptation
from zoo import saving
from zoo.calibration import calibrate, held_out
from zoo.core.model import Model
from zoo.core.transfer import Start, check_shared, copy_trunk, merged_schema, transfer
from zoo.multitask import Multitask
from zoo.protopnet import ProtoPNet


class Origin:
    """The model of `settings.pretrained`. `notes` says what the run took from it."""

    begun: Start
    """In a run that trains: the old model, carried over to the new data."""

    def __init__(self, settings: Settings) -> None:
        assert settings.pretrained is not None
        self.settings, path = settings, locate(settings.pretrained)
        self.model, self.seen = saving.load(path, settings.code), provenance.read(path)
        self.title = Path(settings.pretrained).name
        self.notes: list[str] = []
        self._copied = frozenset[str]()
        self.is_checked = False
        """No test case can be one that the model has seen."""

    def external_split(self, cohort: Cohort) -> Split:
        """Nothing is trained, so all who are not needed for recalibration are tested."""
        data, everyone = self.settings.data, np.arange(len(cohort))
        held, tested = everyone, everyone
        if self.settings.finetune.recalibrate and not data.test_path:
            seed = self.settings.seed if data.split_seed is None else data.split_seed
            split = split_patients(cohort, seed=seed, validation=data.validation_share, test=0)
            held, tested = split.validation, split.test if len(split.test) else split.train
        elif cohort.sets is not None and (named := cohort.sets.astype(str) == "test").any():
            tested = everyone[named]
        return Split(held, held, tested)

    def start(self, data: CohortDataModule) -> Model:
        """The model for this data, whose batches are from now on cut for it."""
        if isinstance(self.model, Multitask):
            self.model.turn_to(data.schema.task)
        model = self._as_it_is(data) if self.settings.is_external else self._to_train(data)
        self._guard(data)
        return model

    def _guard(self, data: CohortDataModule) -> None:
        """A model carries its patients with it, into the test set and to W&B."""
        tested = data.collators["test"].cohort
        for each in self.seen:
            each.refuse(tested, data.cases["test"], self.title)
        self.is_checked = bool(self.seen) and all(each.can_tell(tested) for each in self.seen)
        if not self.is_checked:
            self.notes.append(
                "These records cannot be matched with its training cases: see that none is tested."
            )
        is_open = self.settings.pretrained in shipped() or all(
            [self.seen, *(s.public for s in self.seen)]
        )
        data.public &= is_open
        data.seen_before = self.seen

    def _to_train(self, data: CohortDataModule) -> Model:
        if not self.model.differentiable:
            raise InputError(
                f"model={self.model.name} is no network, and cannot be fine-tuned. Score it with "
                "trainer.max_epochs=0, or drop pretrained."
            )
        old, new = (
            dict.fromkeys(f.name for f in s.features) for s in (self.model.schema, data.schema)
        )
        # A known number keeps its scaling, so it must keep its unit. A new category is learnt.
        known = self.model.schema
        static, series = (
            tuple(f for f in part if f.categories is None) for part in (known.static, known.series)
        )
        numbers = replace(known, static=static, series=series)
        refuse_misread(data.collators["train"].cohort, numbers, self.settings.data.trust)
        data.use(merged_schema(self.model.schema, data.schema))
        model = assembly.model(self.settings, data.schema)
        if not model.differentiable:
            raise InputError(
                f"model={model.name} is no network, and cannot start from {self.title}. "
                "Leave one of the two out."
            )
        same = model
        if model.name != self.model.name:
            same = saving.build(self.model.name, data.schema, **self.model.hparams)
        self.begun = transfer(self.model, same)
        notes = [f"Fine-tuned from {self.title}.", self.begun.note]
        if same is not model:
            self._copied = copy_trunk(same, model)
            starts = "starts from its LSTM, and " * bool(self._copied)
            notes.append(f"model={model.name} {starts}learns from labels that the result draws.")
            if model.task.target_type != "classes":
                raise InputError(
                    f"model={model.name} can start from {self.title} only for an outcome of "
                    "classes. Leave model out."
                )
        groups = {
            "Kept, with their weights and scaling": [name for name in new if name in old],
            "New, and starting from zero": [name for name in new if name not in old],
            "Absent, and taken as not measured": [name for name in old if name not in new],
        }
        self.notes[:0] = notes
        self.notes += [
            f"{title}: {len(names)} features ({shorten(', '.join(names), 200)})."
            for title, names in groups.items()
            if names
        ]
        return model

    def train(
        self, model: Model, data: CohortDataModule, trainer: Trainer, checkpoint: Path | None
    ) -> dict[str, float]:
        """Fine-tune what `start` gave, and return its validation scores."""
        adaptation = Adaptation(self.settings, data, trainer, checkpoint)
        if model is self.begun.model:
            return adaptation.fine_tune(self.begun)
        return adaptation.teach(model, self._copied, self.begun)

    def _as_it_is(self, data: CohortDataModule) -> Model:
        refuse_unlabelled(self.model, self.title)
        if self.settings.model_name != self.model.name:
            raise InputError(f"trainer.max_epochs=0 scores {self.title} as it is. Leave model out.")
        model, own, given = self.model, self.model.task, data.schema.task
        check_shared(model.schema, data.schema)
        refuse_misread(data.collators["test"].cohort, model.schema, self.settings.data.trust)
        if own.classes != given.classes and (len(own.classes), len(given.classes)) != (2, 2):
            raise InputError(
                f"{self.title} knows the classes {', '.join(own.classes)}, and the data others. "
                "Give trainer.max_epochs above 0, to train a new head."
            )
        if set(own.classes) == set(given.classes) and own.classes != given.classes:
            raise InputError(
                f"{self.title} has '{own.classes[-1]}' as its event. Set data.positive."
            )
        if isinstance(model, ProtoPNet) and not model.sources:
            raise InputError(f"The prototypes of {self.title} are not yet pushed. Give its model/.")
        trained_on = own.estimates or own.outcome
        differs = not own.is_about(given)
        if differs and fold_name(trained_on) == fold_name(given.outcome):
            trained_on = f"the {trained_on} of its own training data"
        ranks_only = differs and not self.settings.finetune.recalibrate
        task = replace(given, concepts=own.concepts, estimates=trained_on * ranks_only)
        model.schema = replace(model.schema, task=replace(task, distribution=own.distribution))
        data.use(model.schema)
        self.notes.insert(0, f"{self.title}, a model of {trained_on}, is scored without training.")
        self.notes += coverage.remarks(data.collators["test"].cohort, model.schema)
        return model

    def validate(self, model: Model, data: CohortDataModule) -> dict[str, float]:
        """In place of training: recalibrate if asked, and return the validation scores."""
        if not self.settings.finetune.recalibrate:
            return {}
        return calibrate(model, held_out(model, data.batches("validation")))
