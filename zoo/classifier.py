"""The LightningModule that trains and scores any model behind the seam."""

import re
from copy import deepcopy
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd
import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, distributed, nn
from torchmetrics import MeanMetric

from datamodules.core.batch import Batch
from datamodules.core.errors import InputError
from zoo.calibration import auroc, calibrate, held_out
from zoo.core.model import Model
from zoo.core.predictions import headline_rows, joined, prediction_table
from zoo.saving import describe

AVERAGED_EPOCHS = 0.6
"""The weight average remembers about this much training, whatever the cohort's size."""
FROZEN_UNTIL = {"none": 0.0, "gradual": 0.2, "encoder": 1.0}
"""The share of fine-tuning in which the head trains alone."""


@dataclass(frozen=True)
class Finetune:
    """How all that is not a pretrained model's head trains: when, and at what share of the rate."""

    freeze: str = "gradual"
    encoder_rate: float = 0.3


def from_all_ranks[T](part: T) -> list[T]:
    if not (distributed.is_available() and distributed.is_initialized()):
        return [part]
    parts = [part] * distributed.get_world_size()
    with torch.inference_mode(False):
        distributed.all_gather_object(parts, part)
    return parts


def _norms(model: Model) -> list[nn.BatchNorm2d]:
    return [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]


def _learned(model: Model) -> list[Tensor]:
    statistics = (b for norm in _norms(model) for b in norm.buffers() if b.is_floating_point())
    return [*model.parameters(), *statistics]


class Classifier(LightningModule):
    """AdamW trains a copy of `model`, and `model` follows it as a running average of the weights.

    After `fit`, `model` holds the epoch with the least validation loss, calibrated on the
    datamodule's validation patients. After validation or testing, `scored` holds every rank's
    predictions.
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
        self._resting: set[nn.Parameter] = set()
        self._norms = _norms(self.learner)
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
            rates.append(self.learning_rate * self.finetune.encoder_rate)
            head = self._named(self.learner.outcome_head)
            groups = [[p for p in groups[0] if (p in head) == side] for side in (True, False)]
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
        self.learner.prepare(self._data.batches("fitting"), self.seed)
        self._averaged = _learned(self.model), _learned(self.learner)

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
            self.learner.progress, head = 1.0, self._named(self.learner.outcome_head)
            frozen = self._progress <= FROZEN_UNTIL[self.finetune.freeze]
            self._resting = set(self.learner.parameters()) - head if frozen else set()
        else:
            self.learner.progress, self._resting = self._progress, set()
        self._resting |= self._named(self.learner.resting())
        for norm in self._norms:
            norm.train(norm.weight not in self._resting)

    def training_step(self, batch: list[Batch]) -> Tensor:
        """The batch comes in parts, each of which counts by its share of the predictions."""
        total = weights = torch.zeros((), device=self.device)
        for part in map(self.learner.encoder.augment, batch):
            losses = self.learner.losses(self.learner(part), part)
            weight = self._record("train", losses, part)
            total, weights = total + weight * losses["loss"], weights + weight
        # Several processes each expect a gradient for every parameter.
        return total / weights + 0 * sum(parameter.sum() for parameter in self._resting)

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        for parameter in self._resting:
            parameter.grad = None

    @torch.no_grad()
    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        remembered = min(AVERAGED_EPOCHS * self.trainer.num_training_batches, self.global_step)
        torch._foreach_lerp_(*self._averaged, 1 / max(remembered, 1))

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        if len(batch):
            output = self.model(batch)
            self._record("val", self.model.losses(output, batch), batch)
            self._tables.append(prediction_table(self.model, output, batch))

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        if len(batch):
            self._tables.append(prediction_table(self.model, self.model(batch), batch))

    def on_validation_epoch_end(self) -> None:
        loss = self._log_means("val")["loss"]
        self.log("val/auroc", self._gather_auroc(), prog_bar=True)
        fitting = self.trainer.state.fn == "fit" and not self.trainer.sanity_checking
        if fitting and self._progress >= self.model.settled_from:
            self.best["epochs_ago"] += 1
            if loss < self.best["loss"]:
                weights = {k: v.cpu().clone() for k, v in self.model.state_dict().items()}
                self.best = {"loss": loss, "weights": weights, "epochs_ago": 0}
            self.trainer.should_stop |= self.best["epochs_ago"] >= self.patience

    def on_train_epoch_end(self) -> None:
        self._log_means("train")
        self.log("train/learning_rate", self.trainer.optimizers[0].param_groups[0]["lr"])

    def on_test_epoch_end(self) -> None:
        self.log("test/auroc", self._gather_auroc())

    def on_fit_end(self) -> None:
        if self.best["weights"] is not None:
            self.model.load_state_dict(self.best["weights"])
        data, model = self._data, self.model.eval()
        # Every rank reads all the cases, and so comes to the same model.
        ids = data.collators["train"].cohort.ids
        model.conclude(lambda: (batch.to(model.device) for batch in data.batches("train")), ids)
        self.validation = calibrate(model, held_out(model, data.batches("validation")))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["wardlight"] = describe(self.model) | {
            "best": self.best,
            "seen": [*map(asdict, self._data.seen)],
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.best = checkpoint["wardlight"]["best"]

    def _record(self, part: str, losses: dict[str, Tensor], batch: Batch) -> Tensor | int:
        """Returns the batch's weight."""
        means, task = self.means[part], self.model.schema.task
        weight = batch.lengths.sum() if task.hourly and task.headline == "all" else len(batch)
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

    def _gather_auroc(self) -> float:
        self.scored = joined([table for rank in from_all_ranks(self._tables) for table in rank])
        self._tables = []
        classes = self.model.schema.task.classes
        rows = headline_rows(self.scored, self.model.schema.task)
        probabilities = torch.tensor(rows[[f"p_{name}" for name in classes]].to_numpy())
        labels = torch.tensor(rows["label"].cat.codes.to_numpy()).long()
        return auroc(probabilities, labels)
