"""Preparing the MIMIC-IV demo, copied under new ids to many times its size."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import duckdb

from benchmarks.race import Row
from datamodules.icu.readers.database import literal
from datamodules.icu.readers.mimic4 import find_files

IDS = ("subject_id", "hadm_id", "stay_id", "specimen_id")
PREPARE = """
import sys, time
from datamodules.icu.source import IcuSource
start = time.perf_counter()
cohort = IcuSource().read(sys.argv[1])
# getrusage would report the peak of the process that started this one.
peak = open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]
print(time.perf_counter() - start, peak, len(cohort))
"""


def mimic(data: Path, copies: tuple[int, ...] = (10, 100)) -> Iterator[Row]:
    for count in copies:
        with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
            database.execute("set enable_progress_bar = false")
            for file in find_files(data / "mimic-iv-demo"):
                copy_table(database, file, Path(folder, file.parent.name, file.stem), count)
            done = subprocess.run(
                [sys.executable, "-c", PREPARE, folder],
                env=os.environ | {"WARDLIGHT_CACHE": f"{folder}/cache"},
                stdout=subprocess.PIPE,
                text=True,
                check=True,
            )
        seconds, kilobytes, stays = map(float, done.stdout.split())
        yield {
            "name": f"demo x {count}",
            "stays": stays,
            "seconds": seconds,
            "peak_gb": kilobytes / 1e6,
        }


def copy_table(database: duckdb.DuckDBPyConnection, file: Path, target: Path, count: int) -> None:
    target.parent.mkdir(exist_ok=True)
    database.execute(
        f"create or replace table t as from read_csv({literal(file)}, all_varchar = true)"
    )
    new = ", ".join(
        f"{name}::int % 10000000 + 10000000 * range as {name}"
        for name in IDS
        if name in database.table("t").columns
    )
    database.execute(
        f"copy (select t.* replace ({new}) from range({count}), t) to {literal(target)}"
    )
