"""Fine-tuning: the head first, and then as much of the rest as held-out patients bear out.

Each inner split gives a model, and the result is the mean of their weights. So every patient both
trains it and, through the split that held them out, calibrates it.
"""

import re
from collections.abc import Iterable, Sequence
from copy import copy, deepcopy
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from lightning.pytorch import Trainer
from torch import Tensor

from datamodules.core.batch import Batch
from datamodules.core.cohort import Cohort
from datamodules.core.splits import PARTS, Split, inner_splits
from datamodules.core.task import NO_LABEL
from datamodules.module import CohortDataModule
from wardlight.config.settings import Settings
from wardlight.run import fitting
from wardlight.run.trainers import make_trainer
from zoo.calibration import calibrate, held_out
from zoo.classifier import Classifier, Finetune
from zoo.core.heads import Arrays, HeadFit, frozen_rows
from zoo.core.model import Model
from zoo.core.transfer import Start
from zoo.outcomes.base import HeldOut

SMALL_BELOW = 3000
"""Cases. A smaller cohort is cross-validated, and a larger one has validation patients enough."""
ROWS_PER_CASE, FEWEST_ROWS, MOST_ROWS = 10, 2000, 100_000
"""The head is fitted on a sample of the hours."""
SAME_HOLD, OTHER_HOLD = 10.0, 1.0
"""The holds that are expected for the head's own outcome, and for another."""
FIRM_HOLD = 0.5
SHARES = {"auto": (0.0, 0.25, 0.5, 1.0), "encoder": (0.0,), "gradual": (1.0,), "none": (1.0,)}
"""Of the way from the old weights to the trained ones, by `finetune.freeze`."""
TAUGHT_BATCHES = 30
"""In a student's epoch, at least. Its teacher labels the same stays afresh each time."""


@dataclass
class Adaptation:
    """The first network that is trained has `trainer`, and so its logs and its checkpoint."""

    settings: Settings
    data: CohortDataModule
    trainer: Trainer
    checkpoint: Path | None = None

    def fine_tune(self, start: Start) -> dict[str, float]:
        """Train and calibrate `start.model`. Returns the held-out scores, and what was chosen."""
        model, freeze, splits = start.model, self.settings.finetune.freeze, self._splits()
        heads, fitted, chosen = self._heads(start, splits)
        names = frozenset(dict(model.named_parameters()))
        slow = frozenset(name for name in names if not re.search(model.head_pattern, name))
        finetune, shares = (
            Finetune(fitted, slow, self.settings.finetune.encoder_rate),
            SHARES[freeze],
        )
        if freeze == "encoder" and names - slow - fitted:
            # Its head lies within the network, and can only be trained there.
            finetune, shares = Finetune(fitted | slow), (1.0,)
        elif freeze == "auto" and len(splits) > 1 and _head_is_enough(start, fitted, chosen):
            shares = (0.0,)
        shares = self.trainer.strategy.broadcast(shares)
        tried: dict[float, list[_Trial]] = {share: [] for share in shares}
        for split, own in zip(splits, heads, strict=True):
            before = after = model.state_dict() | own
            if any(tried):
                inner = fitting.datamodule(self.settings, [self._cohort], split)
                inner.use(model.schema)
                inner.seen_before = self.data.seen_before
                after = self._train(_with(model, before), inner, finetune).state_dict()
            for share, trials in tried.items():
                trials.append(self._trial(model, _mean([before, after], [1 - share, share]), split))
            if len(tried) > 1:
                # A share is dropped once it falls behind, and must be clearly ahead at the end.
                needed = float(split is splits[-1])
                kept = [s for s in tried if not s or _lead(tried[s], tried[0]) > needed]
                tried = {share: tried[share] for share in self.trainer.strategy.broadcast(kept)}
        share = min(tried, key=lambda s: sum(float(t.losses.sum()) for t in tried[s]))
        trials = tried[share]
        model.load_state_dict(_mean([t.arrays for t in trials], [1 / len(trials)] * len(trials)))
        self._finish(model, np.union1d(splits[0].train, splits[-1].train))
        scores = calibrate(model, [part for trial in trials for part in trial.held])
        return scores | chosen | {"unfrozen": share * (freeze != "encoder")}

    def teach(self, student: Model, copied: frozenset[str], teacher: Start) -> dict[str, float]:
        """Train a model of another architecture, on labels that the fine-tuned teacher draws."""
        aside = Adaptation(self.settings, self.data, self._plain_trainer())
        chosen = aside.fine_tune(teacher)
        data, cases = copy(self.data), self.data.cases["fitting"]
        repeats = -(-TAUGHT_BATCHES * data.batch_size // len(cases))
        data.cases = data.cases | {"fitting": np.tile(cases, repeats)}
        finetune = Finetune(frozenset(), copied, self.settings.finetune.encoder_rate, teacher.model)
        self._finish(self._train(student, data, finetune), data.cases["train"])
        scores = calibrate(student, held_out(student, data.batches("validation")))
        return scores | {key: chosen[key] for key in ("hold", "unfrozen") if key in chosen}

    @property
    def _cohort(self) -> Cohort:
        return self.data.collators["train"].cohort

    def _batches(self, cases: np.ndarray) -> Iterable[Batch]:
        return self.data.collators["train"].batches(cases)

    def _splits(self) -> list[Split]:
        train, validation = self.data.cases["train"], self.data.cases["validation"]
        known, sets = np.union1d(train, validation), self._cohort.sets
        is_named = sets is not None and "validation" in map(PARTS.get, np.unique(sets))
        if len(known) >= SMALL_BELOW or is_named:
            return [Split(train, validation, train[:0])]
        return list(inner_splits(self._cohort, known, fitting.INNER_FOLDS, self.settings.seed))

    def _heads(
        self, start: Start, splits: list[Split]
    ) -> tuple[list[Arrays], frozenset[str], dict[str, float]]:
        """Each split's head, the names of what is fitted in it, and the hold."""
        model, cohort = start.model, self._cohort
        known = np.union1d(splits[0].train, splits[0].validation)
        # The event's rate here may be another. The slope is not left to so few events.
        slope = model.outcome.slope * (1 if start.same_outcome else 0.5)
        some = splits[0].train[:: 1 + len(known) // SMALL_BELOW]
        calibrate(model, held_out(model, self._batches(some)))
        if self.settings.finetune.freeze == "none":
            return [{} for _ in splits], frozenset(), {}
        model.outcome.slope.copy_(slope)
        assert cohort.labels is not None
        labelled = np.mean(cohort.labels != NO_LABEL) * len(cohort.labels) / len(cohort)
        wanted = np.clip(ROWS_PER_CASE * len(known), FEWEST_ROWS, MOST_ROWS)
        every = max(round(labelled * len(known) / wanted), 1)
        fit = HeadFit(
            model, frozen_rows(model, self._batches(known), every), start.unseen, start.others
        )
        pairs = [(split.train, split.validation) for split in splits]
        heads, hold = fit.cross_validated(pairs, SAME_HOLD if start.same_outcome else OTHER_HOLD)
        return heads, fit.names, {"hold": hold} if fit.names else {}

    def _plain_trainer(self) -> Trainer:
        return make_trainer(self.settings.trainer, [], [])

    def _train(self, model: Model, data: CohortDataModule, finetune: Finetune) -> Model:
        settings = self.settings
        module = Classifier(
            model, **asdict(settings.optimizer), seed=settings.seed, finetune=finetune
        )
        self.trainer.fit(module, datamodule=data, ckpt_path=self.checkpoint, weights_only=True)
        self.trainer, self.checkpoint = self._plain_trainer(), None
        return model

    def _finish(self, model: Model, cases: np.ndarray) -> None:
        model.eval().on_fit_end(lambda: self._batches(cases), self._cohort.ids.tolist())

    def _trial(self, model: Model, arrays: Arrays, split: Split) -> _Trial:
        self._finish(model := _with(model, arrays), split.train)
        held, losses = [], []
        for batch in self._batches(split.validation):
            assert batch.labels is not None
            held.append(part := held_out(model, [batch])[0])
            case = model.task.calibrated_on(batch.labels, batch.lengths)[0].nonzero()[:, 0]
            each = model.outcome.losses(part.logits, part.labels, part.values)
            losses.append(torch.zeros(len(batch)).index_add_(0, case, each))
        return _Trial(arrays, held, torch.cat(losses))


@dataclass
class _Trial:
    arrays: Arrays
    held: list[HeldOut]
    losses: Tensor
    """[held-out case]"""


def _head_is_enough(start: Start, fitted: frozenset[str], chosen: dict[str, float]) -> bool:
    """If a few cases can hardly move the head, the rest is not worth the time to try."""
    reads_inputs = any(
        start.model.get_parameter(n).shape[-1:] == start.unseen.shape for n in fitted
    )
    return chosen.get("hold", 0) >= FIRM_HOLD and (reads_inputs or not start.unseen.any())


def _lead(trials: list[_Trial], frozen: list[_Trial]) -> float:
    """By how many standard errors their held-out loss is the lower."""
    gains = torch.cat([b.losses - a.losses for a, b in zip(trials, frozen, strict=True)])
    return float(gains.mean() / gains.std() * len(gains) ** 0.5)


def _with(model: Model, arrays: Arrays) -> Model:
    twin = deepcopy(model)
    twin.load_state_dict(arrays)
    return twin


def _mean(models: Sequence[Arrays], shares: Sequence[float]) -> Arrays:
    """What is the same in all stays exactly so, and counts and masks are the last model's."""
    found = {}
    for name, last in models[-1].items():
        each = torch.stack([own[name] for own in models])
        varies = last.is_floating_point() and (each != last).any()
        found[name] = torch.tensordot(each.new_tensor(shares), each, 1) if varies else last.clone()
    return found
