"""How often the guards against leaks stop clean data or join its patients, and their speed."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.race import Row
from datamodules.core.cohort import Cohort
from datamodules.core.errors import InputError
from datamodules.core.leaks import refuse_leaks
from datamodules.core.patients import also_tested
from datamodules.core.schema import Feature, Schema
from datamodules.core.splits import split_patients
from datamodules.core.task import Task
from datamodules.table.source import TableSource
from wardlight.config.compose import configure
from wardlight.run import sources

TABLES = 1000
CLEVELAND = "age,sex,cp,trestbps,chol,fbs,restecg,thalach,exang,oldpeak,slope,ca,thal,num"
SURVIVAL: dict[str, object] = {"experiment": "table", "data.target": "event", "data.drop": ["time"]}
PUBLIC: dict[str, dict[str, object]] = {
    "heart-failure": {"experiment": "heart_failure"},
    "tables/cirrhosis.csv": {
        "experiment": "table",
        "data.target": "Status",
        "data.drop": ["N_Days"],
    },
    "tables/processed.cleveland.data": {
        "experiment": "table",
        "data.target": "num",
        "data.names": CLEVELAND.split(","),
    },
    "tables/BrEaST-Lesions-USG-clinical-data-Dec-15-2023.xlsx": {
        "experiment": "table",
        "data.target": "Classification",
        "data.missing": ["not available"],
        "data.drop": ["Diagnosis", "Verification", "Interpretation", "BIRADS"],
    },
    **{f"survival/{name}-train.csv": SURVIVAL for name in ("support", "metabric", "gbsg")},
    **{
        f"event-logs/{name}": {
            "experiment": "event_log",
            "data.target_activity": activity,
            "data.prefix": 2,
        }
        for name, activity in (
            ("roadtraffic100traces.csv", "Payment"),
            ("repairExample.xes.gz", "Restart Repair"),
        )
    },
    "bpic2011": {"experiment": "bpic2011"},
    "bonn-eeg": {"experiment": "bonn_eeg"},
    "breastmnist": {"experiment": "breastmnist"},
    "breast-ultrasound": {"experiment": "images"},
    "mimic-iv-demo": {"experiment": "mimic4"},
    "eicu-demo-hourly": {"experiment": "icu", "data.mapping": "eicu_demo"},
    "physionet2012": {"experiment": "physionet2012"},
    "physionet2019": {"experiment": "physionet2019"},
}


def _guarded(read: Callable[[], list[Cohort]]) -> Row:
    try:
        cohort, *tested = read()
        start = time.process_time()
        split = split_patients(cohort, seed=0, validation=0.15, test=0 if tested else 0.2)
        for each in tested:
            split = split.without(also_tested(cohort, each), "also tested")
    except InputError as error:
        return {"stop": str(error)}
    counts = {"joined": split.joined, "left_out": sum(split.left_out.values())}
    return {"cases": len(cohort), **counts, "cpu_seconds": time.process_time() - start}


def public(data: Path) -> Iterator[Row]:
    for name, given in PUBLIC.items():
        paths = {"data.path": data / name}
        if "-train" in name:
            paths["data.test_path"] = data / name.replace("-train", "-test")
        settings = configure(given | paths)
        yield {"data": name} | _guarded(lambda: sources.cohorts(settings.data))  # noqa: B023


def clean_table(seed: int) -> pd.DataFrame:
    """Different people, with correlated columns and an outcome that follows from them in part.

    One table in four has only yes/no columns, and about one in three has under 100 rows.
    """
    rng = np.random.default_rng(seed)
    rows, width = int(np.exp(rng.uniform(np.log(30), np.log(1500)))), int(rng.integers(2, 21))
    factors = rng.normal(size=(rows, 3))
    latent = factors @ rng.normal(size=(3, width)) * rng.uniform(0, 1) + rng.normal(
        size=(rows, width)
    )
    latent /= latent.std(0)
    columns = {}
    for i, z in enumerate(latent.T):
        kinds = (
            np.where(z > rng.uniform(-0.5, 1.5), "yes", "no"),
            (60 + 15 * z).round(),
            np.exp(z / 2).round(int(rng.integers(1, 4))),
            np.array(list("abcde"))[np.digitize(z, [-1, 0, 0.5, 1.5])],
        )
        kind = 0 if seed % 4 == 0 else int(rng.integers(4))
        name = ("sex", "age")[kind] if kind < 2 and i < 2 else f"x{i}"
        columns[name] = pd.Series(kinds[kind]).mask(rng.random(rows) < rng.choice([0, 0, 0.1, 0.6]))
    risk = latent[:, :2].sum(1) * rng.uniform(0, 1) + rng.logistic(size=rows)
    events = max(int(rows * rng.uniform(0.05, 0.5)), 6)
    return pd.DataFrame(columns).assign(died=(risk >= np.sort(risk)[-events]).astype(int))


def generated() -> Iterator[Row]:
    """Of the tables with 200 rows or more, every other one has its last third as a test file."""
    source, total = TableSource("died"), Counter[str]()
    for seed in range(TABLES):
        table = clean_table(seed)

        def read(table: pd.DataFrame = table, seed: int = seed) -> list[Cohort]:
            if len(table) < 200 or seed // 4 % 2:
                return [source.read(table)]
            first = source.read(table[: 2 * len(table) // 3])
            return [first, source.read(table[len(first) :], like=first.layout)]

        found = _guarded(read)
        if "stop" in found:
            yield {"table": seed, "rows": len(table)} | found
        total.update(tables=1, stops="stop" in found, with_joined=bool(found.get("joined")))
        total.update({key: found.get(key, 0) for key in ("cases", "joined", "left_out")})
    yield dict(total)


def large() -> Iterator[Row]:
    for rows, width in ((1_000_000, 20), (5000, 2000)):
        rng = np.random.default_rng(0)
        features = tuple(Feature(f"x{i}", f"x{i}") for i in range(width))
        ids = np.arange(rows).astype(str)
        cohort = Cohort.of_rows(
            Schema(Task("died", ("0", "1")), features, ()),
            rng.normal(size=(rows, width)).round(1),
            ids=ids,
            patients=ids,
            labels=rng.integers(2, size=rows),
        )
        start = time.process_time()
        refuse_leaks(cohort, {}, ())
        leaks = {"columns": width, "cpu_seconds_for_leaks": time.process_time() - start}
        yield leaks | _guarded(lambda: [cohort])  # noqa: B023
