"""Fine-tuning a PhysioNet 2012 model on 300 stays of another source, against training afresh."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import wardlight
from benchmarks.race import Row

STAYS, SEEDS = 300, 5
TARGETS: dict[str, tuple[int, str, dict[str, str]]] = {
    "eicu": (2267, "eicu-demo-hourly", {"data.mapping": "eicu_demo"}),
    "physionet2019": (20336, "physionet2019", {"experiment": "physionet2019"}),
}
"""name -> its stays, its folder and its settings."""


def compare(name: str, data: Path, model: str) -> Iterator[Row]:
    """The 300 include the validation stays, and all the others are tested."""
    stays, folder, settings = TARGETS[name]
    pretrained = f"physionet2012-{model.replace('_', '-')}"

    def auroc(**more: Any) -> float:
        with tempfile.TemporaryDirectory() as scratch:
            own = {"path": data / folder, "test_share": 1 - STAYS / stays, "batch_size": 32}
            fixed = (
                "explain=none",
                "wandb.mode=disabled",
                "trainer.max_epochs=12",
                "optimizer.learning_rate=0.01",
            )
            run = wardlight.train(*fixed, settings, data=own, model=model, run_dir=scratch, **more)
            return float(run.metrics["test"]["auroc"]["value"])

    fresh = [auroc(seed=seed) for seed in range(SEEDS)]
    tuned = [auroc(seed=seed, pretrained=pretrained) for seed in range(SEEDS)]
    yield {
        "name": f"{pretrained} on {name}",
        "no_training": auroc(pretrained=pretrained, trainer={"max_epochs": 0}),
        "from_scratch": np.mean(fresh),
        "fine_tuned": np.mean(tuned),
        "gains": np.subtract(tuned, fresh).round(3).tolist(),
    }
