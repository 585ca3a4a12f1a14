"""Pretraining: the tasks from which a `Multitask` model's LSTM learns what a patient's state is.

From a record with parts of it hidden, linear heads on the state predict
  - each outcome that the stay's source has,
  - how high and how low every variable will go in the next day, hidden or not, and
  - whether it will be measured at all, which tells what the clinicians fear or treat.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as log_loss

from datamodules.core.batch import Batch
from datamodules.core.errors import InputError
from datamodules.core.task import NO_LABEL, Task
from zoo.encoders.hourly import History
from zoo.encoders.scaling import NormalScores
from zoo.multitask import Multitask
from zoo.outcomes.base import HeldOut
from zoo.outcomes.classes import Classes

AHEAD = 24
"""The hours that a forecast covers."""
EVERY = 3
"""The heads train on every third hour. Its neighbours would teach them much the same."""
SHARPNESS = 2.0
"""Of the soft maximum that stands for a variable's highest normal score."""
MOST_VARIABLES, MOST_MEASUREMENTS, AS_ELSEWHERE = 0.3, 0.5, 0.4
"""The largest shares of a stay that are hidden, and the share of stays that are also cut down to
the features of a source drawn at random."""
WEIGHTS = {"outcomes": 1.0, "levels": 12.0, "measured": 4.0}


class Pretext(LightningModule):
    """`labels` [row, outcome] are the training stays', and `has` [source, feature] says which
    features each source records."""

    has: Tensor
    worth: Tensor
    """[outcome] weights that make a rare outcome, or one of few stays, count like any other."""

    def __init__(
        self, model: Multitask, labels: Tensor, has: Tensor, rate: float, decay: float
    ) -> None:
        super().__init__()
        self.model, self.rate, self.decay = model, rate, decay
        # Hiding is done here, since the encoder's own spares the variables that SOFA needs.
        model.train().encoder.eval()
        states, variables = model.recurrent.width, len(model.schema.series)
        self.scores = NormalScores(model.schema.series)
        self.outcomes = nn.Linear(states, labels.shape[1])
        self.forecasts = nn.Linear(states, 3 * variables)
        self.persistence = nn.Parameter(torch.full((2, variables), 0.7))
        known = (labels != NO_LABEL).sum(0)
        share = ((labels == 1).sum(0) + 1) / (known + 2)
        self.outcomes.bias.data = share.logit()
        entropy = log_loss(share.logit(), share, reduction="none")
        self.register_buffer("worth", len(labels) / known.clamp(min=1) / entropy)
        self.register_buffer("has", has)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = torch.optim.AdamW(self.parameters(), weight_decay=self.decay)
        steps = max(int(self.trainer.estimated_stepping_batches), 20)
        cycle = torch.optim.lr_scheduler.OneCycleLR(optimizer, self.rate, steps, pct_start=0.1)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": cycle, "interval": "step"}}

    def training_step(self, batch: list[Batch]) -> Tensor:
        total = torch.stack([self._loss(part) for part in batch]).sum()
        if not total.isfinite():
            raise InputError("The loss is no longer a number. Lower optimizer.learning_rate.")
        return total * EVERY / sum(int(part.lengths.sum()) for part in batch)

    @torch.no_grad()
    def calibrated(self, batches: Iterable[Batch]) -> Iterator[tuple[Tensor, dict[str, float]]]:
        """Each outcome's head as `Multitask.heads` has it, and its scores on held-out stays."""
        model, parts = self.model.eval(), []
        for batch in batches:
            assert batch.labels is not None
            states = model.forward_features(model.project(model.encoder(batch)), batch.lengths)
            parts.append((self.outcomes(states)[batch.valid], batch.labels[batch.valid]))
        scores, labels = (torch.cat(each).T for each in zip(*parts, strict=True))
        for k, known in enumerate(labels != NO_LABEL):
            outcome, found = Classes(Task("", ("0", "1"))), {}
            if len(labels[k, known].unique()) == 2:
                held = HeldOut(outcome(scores[k, known, None]), labels[k, known], known[known])
                found = outcome.validate(held._replace(logits=outcome.calibrate(held)))
            bias = self.outcomes.bias[k] * outcome.slope + outcome.offset
            weights = self.outcomes.weight[k] * outcome.slope
            yield torch.cat([weights, bias, outcome.threshold[None]]), found

    def _loss(self, batch: Batch) -> Tensor:
        """Summed over the hours."""
        assert batch.labels is not None
        model, shown, hours = self.model, self._partly_hidden(batch), batch.series.shape[1]
        at = torch.arange(self.global_step % min(EVERY, hours), hours, EVERY, device=self.device)
        states = model.forward_features(model.project(model.encoder(shown)), batch.lengths)
        states, labels = model.dropout(states[:, at]), batch.labels[:, at]
        outcomes = log_loss(self.outcomes(states), labels.float(), reduction="none")
        levels, measured = self.forecasts(states).unflatten(-1, (3, -1)).split([2, 1], -2)
        latest = self.scores(shown.series.gather(1, History(shown.series).latest[:, at]))
        coming, will = self.future(batch.series, at)
        errors = (levels + self.persistence * latest[:, :, None] - coming).square().mean(2)
        missed = log_loss(measured[:, :, 0], will.float(), reduction="none")
        # Whether a variable is measured is unknown near a record's end.
        whole = (at + AHEAD // 2 < batch.lengths[:, None])[..., None]
        losses = {
            "outcomes": (outcomes * self.worth * (labels != NO_LABEL)).sum(),
            "levels": (errors * will).mean(-1).sum(),
            "measured": (missed * whole).mean(-1).sum(),
        }
        return torch.stack([WEIGHTS[name] * loss for name, loss in losses.items()]).sum()

    def future(self, series: Tensor, at: Tensor) -> tuple[Tensor, Tensor]:
        """[case, hour, (high, low), variable] normal scores in the day after each hour of `at`,
        and [case, hour, variable] whether there is any."""
        ahead = torch.arange(series.shape[1], device=series.device) - at[:, None]
        window, measured = ((ahead > 0) & (ahead <= AHEAD)).float(), (~series.isnan()).float()
        raised, count = (SHARPNESS * self.scores(series)).exp(), window @ measured
        sums = torch.stack([window @ (measured * raised), window @ (measured / raised)], 2)
        high, low = ((sums / count[:, :, None]).log() / SHARPNESS).nan_to_num().unbind(2)
        return torch.stack([high, -low], 2), count > 0

    def _partly_hidden(self, batch: Batch) -> Batch:
        """As a hospital might have recorded it that measures fewer things, and less often."""
        cases, variables = len(batch), batch.series.shape[2]
        lots = torch.rand((3, cases, 1), device=self.device)
        other = self.has[torch.randint(len(self.has), (cases,), device=self.device)]
        lost = torch.rand(other.shape, device=self.device) < MOST_VARIABLES * lots[0]
        lost |= ~other & (lots[1] < AS_ELSEWHERE)
        skipped = torch.rand_like(batch.series) < MOST_MEASUREMENTS * lots[2, :, None]
        return replace(
            batch,
            series=batch.series.masked_fill(skipped | lost[:, None, :variables], torch.nan),
            static=batch.static.masked_fill(lost[:, variables:], torch.nan),
        )
