"""The LightningModule that trains and scores any model behind the seam."""

import re
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from typing import Any

import pandas as pd
import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, distributed, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torchmetrics import MeanMetric

from datamodules.core.batch import Batch
from datamodules.core.errors import InputError
from datamodules.core.task import NO_LABEL
from zoo.calibration import calibrate, held_out
from zoo.core.model import Model
from zoo.core.predictions import joined, prediction_table
from zoo.saving import describe, migrated

AVERAGED_EPOCHS = 0.6
"""The weight average remembers about this much training, whatever the cohort's size."""


@dataclass(frozen=True)
class Finetune:
    """How a model with pretrained weights trains: for all its epochs, and with no calibration."""

    fixed: frozenset[str] = frozenset()
    """The names of the parameters that do not train."""
    slow: frozenset[str] = frozenset()
    """And of those that train at `rate` times the learning rate."""
    rate: float = 0.3
    teacher: Model | None = None
    """A model of the same classes, from whose probabilities the training labels are drawn."""


def from_all_ranks[T](part: T) -> list[T]:
    if not (distributed.is_available() and distributed.is_initialized()):
        return [part]
    parts = [part] * distributed.get_world_size()
    with torch.inference_mode(False):
        distributed.all_gather_object(parts, part)
    return parts


def _pairs(model: Model, learner: Model) -> list[tuple[Tensor, Tensor]]:
    """All that training can change, such as any norm's statistics. A mask of infinities is not."""
    pairs = zip(model.state_dict().values(), learner.state_dict().values(), strict=True)
    distinct = {a.data_ptr(): (a, b) for a, b in pairs if a.shape == b.shape}
    return [(a, b) for a, b in distinct.values() if b.isfinite().all()]


class Classifier(LightningModule):
    """AdamW trains a copy of `model`, and `model` follows it as a running average of the weights.

    After `fit`, `model` holds the epoch with the least validation loss, calibrated on the
    datamodule's validation patients. After validation or testing, `scored` holds every rank's
    predictions.

    Lightning's WeightAveraging would average the encoders' tables too, whose infinities become NaN,
    and its EarlyStopping does not bring back the best epoch. So both are done here.
    """

    def __init__(
        self,
        model: Model,
        learning_rate: float = 0.0025,
        weight_decay: float = 0.05,
        patience: int = 5,
        seed: int = 0,
        finetune: Finetune | None = None,
    ) -> None:
        super().__init__()
        self.learner = deepcopy(model).train().requires_grad_()
        self.model = model.requires_grad_(False)
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self.patience, self.seed, self.finetune = patience, seed, finetune
        self.best: dict[str, Any] = {"loss": float("inf"), "weights": None, "epochs_ago": 0}
        self.means: dict[str, dict[str, MeanMetric]] = {"train": {}, "val": {}}
        self.scored = pd.DataFrame()
        self.validation: dict[str, float] = {}
        self._tables: list[pd.DataFrame] = []
        self._frozen: set[nn.Parameter] = set()
        self._is_calibrated = True
        self._steps = 1

    @property
    def _data(self) -> Any:
        data = getattr(self.trainer, "datamodule", None)
        if data is None:
            raise InputError("Classifier needs trainer.fit(..., datamodule=CohortDataModule(...)).")
        return data

    def configure_optimizers(self) -> OptimizerLRScheduler:
        # Lightning cannot clip gradients for a fused optimizer in mixed precision.
        fused = self.trainer.precision == "32-true"
        rates, groups = [self.learning_rate], [list(self.learner.parameters())]
        if self.finetune is not None:
            rates.append(self.learning_rate * self.finetune.rate)
            slow = set(map(self.learner.get_parameter, self.finetune.slow))
            groups = [[p for p in groups[0] if (p in slow) == side] for side in (False, True)]
        optimizer = torch.optim.AdamW(
            [{"params": group} for group in groups], weight_decay=self.weight_decay, fused=fused
        )
        self._steps = max(int(self.trainer.estimated_stepping_batches), 1)
        cycle = torch.optim.lr_scheduler.OneCycleLR(
            optimizer, rates, total_steps=max(self._steps, 20), pct_start=0.1
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": cycle, "interval": "step"}}

    def on_train_start(self) -> None:
        self.trainer.should_stop = self.best["epochs_ago"] >= self.patience
        self.learner.on_fit_start(self._data.batches("fitting"), self.seed)
        self._norms = [m for m in self.learner.modules() if isinstance(m, _BatchNorm)]
        pairs = _pairs(self.model, self.learner)
        self._averaged = [[p[side] for p in pairs if p[0].is_floating_point()] for side in (0, 1)]
        self._copied = [p for p in pairs if not p[0].is_floating_point()]

    def _named(self, pattern: str | None) -> set[nn.Parameter]:
        named = self.learner.named_parameters() if pattern else ()
        return {parameter for name, parameter in named if re.search(str(pattern), name)}

    @property
    def _progress(self) -> float:
        return min(1.0, (self.global_step + 1) / self._steps)

    def on_train_batch_start(self, batch: list[Batch], batch_idx: int) -> None:
        # With a seed for each step, a resumed run draws the dropout of an unbroken one.
        torch.manual_seed(hash((self.seed, self.global_step, batch_idx, self.global_rank)))
        if self.finetune is not None:
            # A trained model is past its own phases.
            self.learner.progress = 1.0
            self._frozen = set(map(self.learner.get_parameter, self.finetune.fixed))
        else:
            self.learner.progress, self._frozen = self._progress, set()
        self._frozen |= self._named(self.learner.frozen())
        for norm in self._norms:
            norm.train(norm.weight not in self._frozen)

    def training_step(self, batch: list[Batch]) -> Tensor:
        """The batch comes in parts, each of which counts by its share of the predictions."""
        total = weights = torch.zeros((), device=self.device)
        for part in map(self.learner.encoder.augment, map(self._taught, batch)):
            losses = self.learner.losses(self.learner(part), part)
            weight = self._record("train", losses, part)
            total, weights = total + weight * losses["loss"], weights + weight
        # Several processes each expect a gradient for every parameter, used or not.
        idle = self.learner.parameters() if self.trainer.world_size > 1 else self._frozen
        return total / weights.clamp(min=1e-12) + 0 * sum(parameter.sum() for parameter in idle)

    @torch.no_grad()
    def _taught(self, batch: Batch) -> Batch:
        if self.finetune is None or self.finetune.teacher is None or batch.labels is None:
            return batch
        logits = self.finetune.teacher.to(self.device)(batch).logits.float()
        drawn = torch.distributions.Categorical(logits=logits).sample()
        return replace(batch, labels=drawn.where(batch.labels != NO_LABEL, NO_LABEL))

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        for parameter in self._frozen:
            parameter.grad = None

    @torch.no_grad()
    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        remembered = min(AVERAGED_EPOCHS * self.trainer.num_training_batches, self.global_step)
        torch._foreach_lerp_(self._averaged[0], self._averaged[1], 1 / max(remembered, 1))
        for own, learned in self._copied:
            own.copy_(learned)

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        if len(batch):
            output = self.model(batch)
            self._record("val", self.model.losses(output, batch), batch)
            self._tables.append(prediction_table(self.model, output, batch))

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        if len(batch):
            self._tables.append(self(batch))

    def forward(self, batch: Batch) -> pd.DataFrame:
        """The table of predictions, in which `case` is the position in the cohort."""
        return prediction_table(self.model, self.model(batch), batch)

    def on_validation_epoch_end(self) -> None:
        loss = self._log_means("val")["loss"]
        self._log_score("val")
        fitting = self.trainer.state.fn == "fit" and not self.trainer.sanity_checking
        if fitting and self.finetune is None and self.model.can_stop(self._progress):
            self.best["epochs_ago"] += 1
            if loss < self.best["loss"]:
                weights = {k: v.cpu().clone() for k, v in self.model.state_dict().items()}
                self.best = {"loss": loss, "weights": weights, "epochs_ago": 0}
            self.trainer.should_stop |= self.best["epochs_ago"] >= self.patience

    def on_train_epoch_end(self) -> None:
        self._log_means("train")
        self.log("train/learning_rate", self.trainer.optimizers[0].param_groups[0]["lr"])

    def on_test_epoch_end(self) -> None:
        self._log_score("test")

    def on_fit_end(self) -> None:
        if self.finetune is not None:
            return
        if self.best["weights"] is not None:
            self.model.load_state_dict(self.best["weights"])
        data, model = self._data, self.model.eval()
        # Every rank reads all the cases, and so comes to the same model.
        ids = data.collators["train"].cohort.ids
        model.on_fit_end(lambda: (batch.to(model.device) for batch in data.batches("train")), ids)
        self.validation = calibrate(model, held_out(model, data.batches("validation")))
        self._is_calibrated = True

    def on_test_start(self) -> None:
        """A checkpoint is written before training's last steps, so they are taken again."""
        if not self._is_calibrated:
            with torch.inference_mode(False):
                self.on_fit_end()

    on_predict_start = on_test_start

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["wardlight"] = describe(self.model) | {
            "best": self.best,
            "seen": [*map(asdict, self._data.seen)],
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint |= migrated(checkpoint)
        self.best, self._is_calibrated = checkpoint["wardlight"]["best"], False

    def _record(self, part: str, losses: dict[str, Tensor], batch: Batch) -> Tensor:
        """Returns the batch's weight: the number of its predictions that are scored."""
        assert batch.labels is not None
        means = self.means[part]
        weight = self.model.task.calibrated_on(batch.labels, batch.lengths)[1].sum()
        for name, loss in losses.items():
            if name not in means:
                means[name] = MeanMetric("disable", sync_on_compute=False).to(self.device)
            means[name].update(loss.detach(), weight)
        return weight

    def _log_means(self, part: str) -> dict[str, float]:
        """Ranks may have seen unequal numbers of cases, or none, so sums are pooled."""
        own = [(k, float(m.mean_value), float(m.weight)) for k, m in self.means[part].items()]
        self.means[part].clear()
        rows = [row for rank in from_all_ranks(own) for row in rank]
        sums = (
            pd.DataFrame(rows, columns=["name", "total", "weight"])
            .groupby("name")
            .sum(skipna=False)
        )
        means = {str(name): float(v) for name, v in (sums["total"] / sums["weight"]).items()}
        if not all(abs(mean) < float("inf") for mean in means.values()):
            raise InputError("The loss is no longer a number. Lower optimizer.learning_rate.")
        self.log_dict({f"{part}/{name}": mean for name, mean in means.items()})
        return means

    def _log_score(self, part: str) -> None:
        self.scored = joined([table for rank in from_all_ranks(self._tables) for table in rank])
        self._tables, outcome = [], self.model.outcome
        rows = self.model.task.scored_rows(self.scored)
        self.log(
            f"{part}/{outcome.headline}", outcome.scores(rows)[outcome.headline], prog_bar=True
        )
