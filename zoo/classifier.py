"""The LightningModule that trains and scores any model behind the seam."""

from copy import deepcopy
from typing import Any, TypeVar

import pandas as pd
import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, distributed
from torchmetrics import MeanMetric

from datamodules.batch import Batch
from datamodules.errors import InputError
from zoo.calibration import auroc, calibrate, held_out
from zoo.model import Model
from zoo.predictions import headline_rows, joined, prediction_table
from zoo.saving import describe

T = TypeVar("T")
AVERAGED_EPOCHS = 0.6
"""The weight average remembers about this much training, whatever the cohort's size."""


def from_all_ranks(part: T) -> list[T]:
    if not (distributed.is_available() and distributed.is_initialized()):
        return [part]
    parts = [part] * distributed.get_world_size()
    with torch.inference_mode(False):
        distributed.all_gather_object(parts, part)
    return parts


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
    ) -> None:
        super().__init__()
        self.learner = deepcopy(model).train().requires_grad_()
        self.model = model.requires_grad_(False)
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self.patience, self.seed = patience, seed
        self.best: dict[str, Any] = {"loss": float("inf"), "weights": None, "epochs_ago": 0}
        self.means: dict[str, dict[str, MeanMetric]] = {"train": {}, "val": {}}
        self.scored = pd.DataFrame()
        self.validation: dict[str, float] = {}
        self._tables: list[pd.DataFrame] = []

    @property
    def _data(self) -> Any:
        data = getattr(self.trainer, "datamodule", None)
        if data is None:
            raise InputError("Classifier needs trainer.fit(..., datamodule=CohortDataModule(...)).")
        return data

    def configure_optimizers(self) -> OptimizerLRScheduler:
        # Lightning cannot clip gradients for a fused optimizer in mixed precision.
        fused = self.trainer.precision == "32-true"
        optimizer = torch.optim.AdamW(
            self.learner.parameters(),
            self.learning_rate,
            weight_decay=self.weight_decay,
            fused=fused,
        )
        steps = max(int(self.trainer.estimated_stepping_batches), 20)
        cycle = torch.optim.lr_scheduler.OneCycleLR(
            optimizer, self.learning_rate, total_steps=steps, pct_start=0.1
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": cycle, "interval": "step"}}

    def on_train_start(self) -> None:
        self.trainer.should_stop = self.best["epochs_ago"] >= self.patience

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        # With a seed for each step, a resumed run draws the dropout of an unbroken one.
        torch.manual_seed(hash((self.seed, self.global_step, batch_idx, self.global_rank)))

    def training_step(self, batch: Batch) -> Tensor:
        losses = self.learner.losses(self.learner(batch), batch)
        self._record("train", losses, batch)
        task = self.model.schema.task
        if task.hourly and task.headline == "all":
            # Batches hold stays of like length. Unweighted, an hour of a short stay would count
            # for more, and a stay's length depends on its future.
            return losses["loss"] * batch.lengths.float().mean() / self._data.mean_length
        return losses["loss"]

    @torch.no_grad()
    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        remembered = min(AVERAGED_EPOCHS * self.trainer.num_training_batches, self.global_step)
        torch._foreach_lerp_(
            list(self.model.parameters()), list(self.learner.parameters()), 1 / max(remembered, 1)
        )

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
        if self.trainer.state.fn == "fit" and not self.trainer.sanity_checking:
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
        self.validation = calibrate(
            self.model, held_out(self.model, self._data.batches("validation"))
        )

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["wardlight"] = describe(self.model) | {"best": self.best}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.best = checkpoint["wardlight"]["best"]

    def _record(self, part: str, losses: dict[str, Tensor], batch: Batch) -> None:
        means = self.means[part]
        for name, loss in losses.items():
            if name not in means:
                means[name] = MeanMetric("disable", sync_on_compute=False).to(self.device)
            means[name].update(
                loss.detach(), batch.lengths.sum() if self.model.schema.task.hourly else len(batch)
            )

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
