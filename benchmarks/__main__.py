"""python -m benchmarks SUITE [--data FOLDER] [--run RUN] [--peers PYTHON] [--json FILE]"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import wardlight
from benchmarks import (
    boosted_peer,
    explainers,
    organs,
    protocols,
    scale,
    spliced,
    training,
    transfer,
    weights,
)
from benchmarks.race import Row
from datamodules.storage import write_json

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument(
    "suite",
    choices=["speed", "scale", "protocols", "lightgbm", "organs", "spliced", "transfer", "weights"],
)
parser.add_argument("--only", nargs="+", help="of speed: shap, ig, lime, epoch, xes")
parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the public sets")
parser.add_argument("--run", type=Path, help="a PhysioNet 2012 run; trained first if not given")
parser.add_argument(
    "--peers", type=Path, default=Path(".venv-peers/bin/python"), help="has pm4py and lightgbm"
)
parser.add_argument("--other", type=Path, help="for organs: the same run with another seed")
parser.add_argument("--json", type=Path)
given = parser.parse_args()
scratch = tempfile.TemporaryDirectory()


def explainer(name: str) -> Iterator[Row]:
    given.run = (
        given.run
        or wardlight.train(
            "experiment=physionet2012",
            "explain=none",
            data={"path": given.data / "physionet2012"},
            run_dir=scratch.name,
        ).folder
    )
    return explainers.races(name, wardlight.Run(given.run))


SUITES: dict[str, dict[str, Callable[[], Iterator[Row]]]] = {
    "speed": {
        "shap": lambda: explainer("shap"),
        "ig": lambda: explainer("ig"),
        "lime": lambda: explainer("lime"),
        "epoch": lambda: training.epochs(given.data),
        "xes": lambda: training.reading(given.data, given.peers),
    },
    "scale": {"mimic": lambda: scale.mimic(given.data)},
    "spliced": {"pointing": lambda: spliced.pointing(given.data)},
    "transfer": {name: partial(transfer.compare, name, given.data) for name in transfer.TARGETS},
    "weights": {name: partial(weights.rebuild, name, given.data) for name in weights.RECIPES},
    "protocols": {"heart": lambda: protocols.heart_failure(given.data)},
    "organs": {"agreement": lambda: organs.agreement(given.run, given.other)},
    "lightgbm": {"peer": lambda: boosted_peer.lightgbm(given.data, given.peers)},
}
rows = []
for name in given.only or SUITES[given.suite]:
    for row in SUITES[given.suite][name]():
        rows.append(row)
        print(
            ", ".join(
                f"{k} {v:.4g}" if isinstance(v, float) else f"{k} {v}" for k, v in row.items()
            ),
            flush=True,
        )
if given.json:
    write_json(given.json, rows)
