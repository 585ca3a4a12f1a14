"""python -m benchmarks speed RUN [--json FILE]"""

import argparse
from pathlib import Path

import numpy as np
import torch

import wardlight
from benchmarks import explainers
from datamodules.collate import Collator
from datamodules.storage import write_json
from explain.method import explaining
from wardlight import sources
from wardlight.config import configure

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("suite", choices=["speed"])
parser.add_argument("run", type=Path, help="a finished run of a network, with one split")
parser.add_argument("--only", nargs="+", choices=list(explainers.RACES), default=explainers.RACES)
parser.add_argument("--json", type=Path)
arguments = parser.parse_args()

run = wardlight.Run(arguments.run)
model = wardlight.load(run).model
cohort, _ = sources.cohorts(configure({"config": run.folder / "config.yaml"}).data)
tested = np.flatnonzero(np.isin(cohort.ids, run.predictions["id"].unique()))
collator, order = Collator(cohort, model.schema), np.random.default_rng(0).permutation(tested)
print(f"{model.name}, {torch.get_num_threads()} threads")
rows = []
with explaining(model):
    for name in arguments.only:
        races, stays = explainers.RACES[name]
        for row in races(model, collator[order[:stays]]):
            rows.append(row | {"cases": stays})
            print(
                "{name} | {peer} | {ours_s:.3f} s | {peer_s:.3f} s | {ratio:.1f}x (target {target}) | "
                "errors {ours_error:.2%} and {peer_error:.2%} at {peer_budget}".format(**row),
                flush=True,
            )
if arguments.json:
    write_json(arguments.json, rows)
