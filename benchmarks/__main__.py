"""python -m benchmarks SUITE [--only NAME ...] [--data FOLDER] [--json FILE]"""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.race import Row
from datamodules.io.storage import write_json

PEERS = Path(__file__).parent.parent / ".venv-peers"
type Suites = dict[str, dict[str, Callable[[], Iterator[Row]]]]


def suites(data: Path, runs: list[Path]) -> Suites:
    from benchmarks import (
        boosted_peer,
        explainers,
        guards,
        labels,
        lesions,
        organs,
        protocols,
        reading,
        scale,
        spliced,
        tables,
        training,
        transfer,
        weights,
        wide,
    )

    speed = {
        "pyhealth": partial(reading.to_a_model, data),
        **{name: partial(training.epochs, name, data) for name in training.TARGETS},
        "preparing": partial(reading.preparing, data),
        "labels": partial(labels.labels, data),
        "xes": partial(reading.xes, data),
        **{name: partial(explainers.races, name, data) for name in explainers.RACES},
        "pick": partial(tables.submodular_pick, data),
        "forest": partial(tables.forest_shapley, data),
        "selection": partial(tables.selection, data),
    }
    return {
        "speed": {**speed},
        "wide": {name: partial(wide.commands, name) for name in wide.WRITERS}
        | {"waiting": partial(wide.waiting, data)},
        "scale": {"mimic": partial(scale.mimic, data)},
        "spliced": {"pointing": partial(spliced.pointing, data)},
        "lesions": {name: partial(lesions.four_folds, name, data) for name in lesions.RUNS},
        "transfer": {"eicu": partial(transfer.compare, data)},
        "weights": {name: partial(weights.rebuild, name, data) for name in weights.RECIPES},
        "protocols": {"heart": partial(protocols.heart_failure, data)},
        "guards": {
            "public": partial(guards.public, data),
            "generated": guards.generated,
            "large": guards.large,
        },
        "organs": {"runs": partial(organs.measure, *runs)},
        "lightgbm": {"peer": partial(boosted_peer.lightgbm, data)},
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "suite",
        help="speed, wide, scale, spliced, lesions, transfer, weights, protocols, guards, organs, "
        "lightgbm or leaderboard",
    )
    parser.add_argument("--only", nargs="+", help="parts of the suite")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the public sets")
    parser.add_argument("--runs", type=Path, nargs="+", default=[], help="for organs: run folders")
    parser.add_argument("--json", type=Path)
    parser.add_argument(
        "--folder", type=Path, default=Path("runs/leaderboard"), help="for leaderboard: its runs"
    )
    given = parser.parse_args()
    if given.suite == "leaderboard":
        from benchmarks.leaderboard import leaderboard

        print(leaderboard(given.data, given.folder, given.only or ()))
        return
    if given.suite == "speed" and Path(sys.prefix) != PEERS:
        if not (PEERS / "installed").exists():
            subprocess.run(["make", "peers"], cwd=PEERS.parent, check=True)
        os.execv(PEERS / "bin/python", [f"{PEERS}/bin/python", *sys.orig_argv[1:]])
    parts, rows = suites(given.data, given.runs).get(given.suite), []
    if parts is None or not set(given.only or ()) <= set(parts):
        parser.error(f"choose from: {', '.join(parts or suites(given.data, []))}")
    for name in given.only or parts:
        for row in parts[name]():
            rows.append(row)
            cells = (f"{k} {v:.4g}" if isinstance(v, float) else f"{k} {v}" for k, v in row.items())
            print(", ".join(cells), flush=True)
            if given.json:
                write_json(given.json, rows)


main()
