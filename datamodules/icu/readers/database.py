"""DuckDB with a cap on memory, for sources that are larger than it."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from datamodules.core.errors import InputError
from datamodules.io.cache import cache_folder

MEMORY = "1GB"
STAYS_PER_SHARD = 1500
"""Patients are dealt into shards of about so many stays, which are then prepared one by one."""


@contextmanager
def scratch_database(source: Path) -> Iterator[tuple[duckdb.DuckDBPyConnection, Path]]:
    """A connection, and a private folder for its shards and whatever it spills."""
    with tempfile.TemporaryDirectory(dir=cache_folder("scratch")) as folder:
        settings = {
            "memory_limit": MEMORY,
            "temp_directory": folder,
            "preserve_insertion_order": "false",
        }
        with duckdb.connect(config={**settings}) as database:
            database.execute("set enable_progress_bar = false; set variable shard = 0")
            try:
                yield database, Path(folder)
            except (
                duckdb.DataError,
                duckdb.IOException,
                duckdb.BinderException,
                duckdb.InvalidInputException,
            ) as error:
                reason = " ".join(str(error).split()[:45])
                raise InputError(f"{source} is not in the expected format: {reason}") from error


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def with_columns(table: str, **types: str) -> str:
    """A table with these optional columns, which are empty if it lacks them."""
    empty = ", ".join(f"null::{kind} as {name}" for name, kind in types.items())
    return f"(from {table} union all by name (select {empty} limit 0))"


def counts(database: duckdb.DuckDBPyConnection, query: str) -> Counter[str]:
    """How many of a query's rows have each `cause`."""
    found = f"select cause, count(*) from ({query}) where cause is not null group by all order by 1"
    return Counter(dict(database.execute(found).fetchall()))


def write_shards(database: duckdb.DuckDBPyConnection, query: str, folder: Path, name: str) -> None:
    """Store a query's rows by its `shard` column, behind a view that reads the current shard.

    The view `all_<name>` reads every shard.
    """
    target = folder / name
    database.execute(f"copy ({query}) to {literal(target)} (format parquet, partition_by shard)")
    if target.is_dir() and any(target.iterdir()):
        query = f"from read_parquet({literal(target / '*/*.parquet')}, hive_partitioning = true)"
    else:
        query += " limit 0"
    database.execute(f"create view all_{name} as {query}")
    database.execute(f"create view {name} as from all_{name} where shard = getvariable('shard')")
