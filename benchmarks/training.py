"""A training epoch on BPIC 2011, and reading its XES file, against the usual ways."""

import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.race import Row, row
from datamodules.events.xes import read_xes
from datamodules.module import CohortDataModule
from datamodules.sampling import Batches
from datamodules.tables import Dialect
from wardlight import assembly, sources
from wardlight.config import configure
from zoo.calibration import held_out
from zoo.recurrent import Recurrent

EPOCHS = 3
PM4PY = """
import sys, time, pm4py
start = time.perf_counter()
events = len(pm4py.read_xes(sys.argv[1]))
print(time.perf_counter() - start, events)
"""


def _packed(layer: Recurrent) -> Callable[[Tensor, Tensor], Tensor]:
    def sequence(inputs: Tensor, lengths: Tensor) -> Tensor:
        packed = nn.utils.rnn.pack_padded_sequence(inputs, lengths, True, enforce_sorted=False)
        return nn.utils.rnn.pad_packed_sequence(layer.lstm(packed)[0], batch_first=True)[0]

    return sequence


def epochs(data: Path, count: int = EPOCHS) -> Iterator[Row]:
    """The same network, optimizer and batch size. The score is validation accuracy at the end."""
    settings = configure({"experiment": "bpic2011", "data.path": data / "bpic2011"})
    size = settings.data.batch_size
    module = CohortDataModule(*sources.cohorts(settings), validation_share=0.25)
    collator, cases = module.collators["train"], module.cases["train"]

    def train(bucketed: bool, packed: bool) -> tuple[float, float]:
        torch.manual_seed(0)
        model = assembly.model(settings, module.schema).train()
        if packed:
            layer = next(m for m in model.modules() if isinstance(m, Recurrent))
            vars(layer)["sequence"] = _packed(layer)
        optimizer = torch.optim.AdamW(
            model.parameters(), settings.optimizer.learning_rate, fused=True
        )
        buckets, seconds = Batches(collator.cohort, cases, size, 0), []
        for epoch in range(count):
            buckets.set_epoch(epoch)
            shuffled = np.array_split(np.random.default_rng(epoch).permutation(cases), len(buckets))
            start = time.perf_counter()
            for group in buckets if bucketed else shuffled:
                batch = collator[group]
                optimizer.zero_grad()
                model.losses(model(batch), batch)["loss"].backward()
                nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
            seconds.append(time.perf_counter() - start)
        logits, labels, _ = map(
            torch.cat, zip(*held_out(model, module.batches("validation")), strict=True)
        )
        return float(np.median(seconds)), float((logits.argmax(1) == labels).float().mean())

    ours, own_score = train(bucketed=True, packed=False)
    for peer, target, packed in (
        ("packed sequences", 10, True),
        ("unsorted padded batches", 3, False),
    ):
        theirs, score = train(bucketed=False, packed=packed)
        yield row(
            "epoch on BPIC 2011", peer, target, ours, theirs, ours_score=own_score, peer_score=score
        )


def reading(data: Path, python: Path) -> Iterator[Row]:
    """`python` has pm4py, which is AGPL and so lives in an environment of its own."""
    (file,) = (data / "bpic2011").glob("*.xes*")
    start = time.perf_counter()
    events = len(read_xes(file, Dialect())[0])
    ours = time.perf_counter() - start
    done = subprocess.run([python, "-c", PM4PY, file], capture_output=True, text=True, check=True)
    theirs, counted = map(float, done.stdout.split()[-2:])
    yield row(
        "reading BPIC 2011",
        "pm4py.read_xes",
        2,
        ours,
        theirs,
        ours_score=events,
        peer_score=counted,
    )
