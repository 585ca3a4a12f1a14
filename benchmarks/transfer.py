"""Fine-tuning `icu-base` on a few eICU stays, against its untouched weights and training afresh.

The protocol:
  - Two fifths of the patients, by a checksum of their ids, are the pool. They are never tested,
    and are the only eICU patients on whom the method was designed.
  - A draw puts the pool in random order, and then the other patients. It trains on the first 100,
    300 or 1,000 stays, validation included, and tests on all who are neither in the pool nor drawn.
  - Every model has its default settings. The best from scratch is the peer with the highest mean
    test AUROC for that outcome and size, which favours it.
"""

import tempfile
import zlib
from collections.abc import Iterator
from functools import reduce
from itertools import product
from operator import or_
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score

from benchmarks.race import Row
from datamodules.core.cohort import Cohort
from datamodules.core.patients import patients_in
from datamodules.core.splits import Split, inner_splits
from datamodules.icu.source import IcuSource
from wardlight.config.compose import configure
from wardlight.run.folder import Run
from wardlight.run.folds import Fold
from wardlight.run.workflow import quiet
from zoo.calibration import held_out

POOL, SIZES, DRAWS, VALIDATION_ONE_IN = 0.4, (100, 300, 1000), 5, 7
PEERS = ("boosting", "logistic")
FINE_TUNED, UNTOUCHED, BEST = "fine-tuned", "untouched", "best from scratch"
CURVE = Path(__file__).parents[1] / "docs" / "transfer.png"
OUTCOMES: dict[str, dict[str, Any]] = {
    "death within 24 h": {},
    "stay over 72 h, at hour 24": {"at": 24, "target": "long_stay"},
    "creatinine rising within 48 h": {"target_time": "creatinine_rise", "horizon": 48},
}


def cohorts(data: Path) -> dict[str, Cohort]:
    """A rise is of 0.3 mg/dL over the lowest creatinine of the 48 h before, as KDIGO has it."""
    folder = data / "eicu-demo-hourly"
    rows = pd.read_parquet(folder / "hourly.parquet")
    stays = pd.read_csv(folder / "stays.csv", index_col="stay_id")
    hours = rows.assign(end=rows["time"] / pd.Timedelta(hours=1) + 1).groupby("stay_id")
    lowest = hours["crea"].rolling(49, 1).min().droplevel(0)
    risen = rows[rows["crea"] - lowest > 0.295].groupby("stay_id")["time"].min()
    stays["creatinine_rise"] = risen / pd.Timedelta(hours=1) + 1
    stays["long_stay"] = (hours["end"].max() > 72).astype(int)
    return {
        name: IcuSource(mapping="eicu_demo", **own).read(rows, stays.reset_index())
        for name, own in OUTCOMES.items()
    }


def in_pool(cohort: Cohort) -> np.ndarray:
    return np.array([zlib.crc32(str(each).encode()) < POOL * 2**32 for each in cohort.patients])


def draw(cohort: Cohort, stays: int, seed: int) -> Split:
    """Patients with the event are spread evenly through the order, so few stays still have some."""
    patient, pool = patients_in(cohort).linked, in_pool(cohort)
    each = pd.DataFrame({"pool": pool, "event": cohort.outcomes()}).groupby(patient).max()
    shuffled = each.sample(frac=1, random_state=seed).groupby(["pool", "event"])
    place = (shuffled.cumcount() + 0.5) / shuffled["event"].transform("size") + ~each["pool"]
    drawn = np.sort(np.lexsort((patient, place[patient]))[:stays])
    own = next(inner_splits(cohort, drawn, VALIDATION_ONE_IN, seed))
    tested = ~each["pool"][patient].to_numpy() & ~np.isin(patient, patient[drawn])
    return Split(own.train, own.validation, np.flatnonzero(tested))


def aurocs(cohort: Cohort, split: Split, seed: int, model: str) -> Row:
    """Of one fold of an ordinary run. With `FINE_TUNED`, also of the weights that it began with."""

    class Drawn(Fold):
        def _split(self, cohort: Cohort) -> Split:
            return split

    def auroc() -> float:
        parts = held_out(fold.model, fold.data.batches("test"))
        logits, labels, scored, _ = map(torch.cat, zip(*parts, strict=True))
        return float(roc_auc_score(labels[scored], logits[scored, 1]))

    own = {"pretrained": "icu-base"} if model == FINE_TUNED else {"model": model}
    settings = configure(own | {"seed": seed, "explain": [], "trainer.enable_progress_bar": False})
    with quiet(), tempfile.TemporaryDirectory() as scratch:
        fold = Drawn(settings, [cohort], 0)
        before = {UNTOUCHED: auroc()} if model == FINE_TUNED else {}
        fold.train(Run(Path(scratch)), [])
        return before | {model: auroc()}


def compare(data: Path) -> Iterator[Row]:
    """A row for each outcome and size, and then the means over the outcomes. It draws the curve."""
    rows = []
    for (name, cohort), stays in product(cohorts(data).items(), SIZES):
        found = pd.DataFrame(
            reduce(or_, (aurocs(cohort, split, seed, model) for model in (FINE_TUNED, *PEERS)))
            for seed, split in enumerate(draw(cohort, stays, seed) for seed in range(DRAWS))
        )
        means, best = found.mean(), found[list(PEERS)].mean().idxmax()
        rows.append({"outcome": name, "stays": stays} | means.to_dict() | {BEST: means[best]})
        gains = (found[FINE_TUNED] - found[best]).round(3).tolist()
        yield rows[-1] | {"gains": gains, "tested": len(draw(cohort, stays, 0).test)}
    table = pd.DataFrame(rows)
    _plot(table)
    for stays, means in table.groupby("stays")[[UNTOUCHED, FINE_TUNED, BEST]].mean().iterrows():
        yield {"outcome": "mean", "stays": stays} | means.to_dict()


def _plot(table: pd.DataFrame) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 2.9), layout="constrained")
    lines = {FINE_TUNED: ("#0072b2", "o-"), UNTOUCHED: ("#555555", "^:"), BEST: ("#d55e00", "s--")}
    for axes, name in zip(figure.subplots(1, len(OUTCOMES), sharey=True), OUTCOMES, strict=True):
        own = table[table["outcome"] == name]
        for key, (colour, style) in lines.items():
            axes.plot(own["stays"], own[key], style, color=colour, label=key)
        axes.set(xscale="log", xlabel="training stays", ylabel="AUROC")
        axes.set_title(name.capitalize(), fontsize=10)
        axes.set_xticks(SIZES, [f"{size:,}" for size in SIZES])
        axes.minorticks_off()
        axes.label_outer()
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="#e5e5e5")
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    figure.savefig(CURVE, dpi=100)
