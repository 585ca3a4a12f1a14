"""A training epoch, against the same network on packed sequences in random batches."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.race import Row, in_turns, row
from datamodules.core.batch import Batch
from datamodules.core.sampling import Batches
from datamodules.module import CohortDataModule
from wardlight.config.compose import configure
from wardlight.config.settings import Settings
from wardlight.run import assembly, sources
from zoo.calibration import calibrate, held_out
from zoo.layers.recurrent import Recurrent

TARGETS = {"bpic2011": 15, "physionet2019": 3}


def _packed(layer: Recurrent) -> Callable[[Tensor, Tensor], Tensor]:
    def sequence(inputs: Tensor, lengths: Tensor) -> Tensor:
        packed = nn.utils.rnn.pack_padded_sequence(inputs, lengths, True, enforce_sorted=False)
        return nn.utils.rnn.pad_packed_sequence(layer.lstm(packed)[0], batch_first=True)[0]

    return sequence


def _labels(batch: Batch) -> Tensor:
    assert batch.labels is not None
    return (batch.labels >= 0).sum()


class Training:
    """Each call is one more epoch."""

    def __init__(self, settings: Settings, data: CohortDataModule, packed: bool) -> None:
        torch.manual_seed(0)
        self.model, self.data, self.packed = assembly.model(settings, data.schema), data, packed
        if packed:
            layer = next(m for m in self.model.modules() if isinstance(m, Recurrent))
            vars(layer)["sequence"] = _packed(layer)
        self.optimizer = torch.optim.AdamW(
            self.model.parameters(), settings.optimizer.learning_rate, fused=True
        )
        self.batches = Batches(
            data.collators["train"].cohort, data.cases["train"], settings.data.batch_size, 0
        )

    def __call__(self) -> None:
        self.batches.set_epoch(self.batches.epoch + 1)
        cases = np.random.default_rng(self.batches.epoch).permutation(self.data.cases["train"])
        for group in np.array_split(cases, len(self.batches)) if self.packed else self.batches:
            batch = self.data.collators["train"][group]
            self.optimizer.zero_grad()
            for part in [batch] if self.packed else batch.by_length():
                share = _labels(part) / _labels(batch)
                (share * self.model.losses(self.model(part), part)["loss"]).backward()
            nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
            self.optimizer.step()

    def auroc(self) -> float:
        return calibrate(self.model, held_out(self.model, self.data.batches("validation")))["auroc"]


def epochs(name: str, data: Path) -> Iterator[Row]:
    """The score is validation AUROC after the three epochs that are timed."""
    settings = configure({"experiment": name, "model": "lstm", "data.path": data / name})
    module = CohortDataModule(*sources.cohorts(settings.data))
    ours, theirs = (Training(settings, module, packed) for packed in (False, True))
    seconds, _ = in_turns(ours, theirs)
    scores = {"ours_score": ours.auroc(), "peer_score": theirs.auroc()}
    yield row(f"epoch on {name}", "packed sequences", TARGETS[name], *seconds, **scores)
