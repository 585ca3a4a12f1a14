"""Either MIMIC database, streamed in shards of patients, in the shape of MIMIC-IV's tables.

An input counts from when it was stored, if that is later than when it was charted.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import duckdb
import pandas as pd

from datamodules.core.errors import InputError
from datamodules.icu.catalogue import EVENTS, HOURLY
from datamodules.icu.harmonise import harmonise
from datamodules.icu.mapping import Mapping
from datamodules.icu.readers.database import (
    STAYS_PER_SHARD,
    counts,
    literal,
    scratch_database,
    with_columns,
    write_shards,
)
from datamodules.icu.readers.mimic import evidence, infusions, items, queries, sofa
from datamodules.icu.readers.mimic.edition import Edition
from datamodules.icu.records import Records

EVENT_TABLES = {"chartevents", "labevents", "outputevents", "inputevents", "procedureevents"}
PUBLISHED_CSV = "all_varchar = true, header = true, delim = ',', quote = '\"'"
CATEGORICAL = ("sex", "icu_type", "race", "admission_type", "admission_location")
LATER = (
    "los", "outtime", "last_careunit", "dischtime", "deathtime", "dod", "discharge_location",
    "hospital_expire_flag", "expire_flag", "death_time", "discharge_time",
)  # fmt: skip
NOTES = (
    "The SOFA targets follow mimic-code, which scores an intubated patient's GCS as 15 and lets "
    "ventilation episodes look ahead. They are targets only: the inputs are the three GCS parts, "
    "intubation and ventilation as known at the time, and laboratory results once stored.",
    "Of the event tables, only the items that the mappings name and SOFA needs are read.",
)


def published_files(folder: Path, names: tuple[str, ...], optional: tuple[str, ...]) -> list[Path]:
    present, files = {file.name.lower(): file for file in folder.glob("*")}, []
    for name in (*names, *optional):
        spellings = (f"{name}.{end}".lower() for end in ("csv.gz", "csv", "parquet"))
        if found := next((present[own] for own in spellings if own in present), None):
            files.append(found)
        elif name in names:
            raise InputError(
                f"{folder.parent} has no {folder.name}/{name}.csv.gz. Add the published file."
            )
    return files


def read_records(
    edition: Edition, files: list[Path], given: Mapping, labelled: bool
) -> Iterator[Records]:
    """`given` is the user's mapping, which may add items."""
    shipped = Mapping.load(edition.mapping)
    added = items.added_by(given, shipped)
    mapping = replace(added, variables=shipped.variables | added.variables)
    names = dict.fromkeys(target.name for target in mapping.variables.values())
    variables = (*(name for name in names if name not in EVENTS), "intubated")
    with scratch_database(files[0].parent) as (database, folder):
        tables = edition.tables({file.name.partition(".")[0].lower(): scan(file) for file in files})
        shards, exclusions = _load(database, folder, edition, tables, mapping, added)
        if labelled:
            _require_values(database, added)
        evidence.store_orders(database, folder, tables)
        labels_read = evidence.queries(tables, shipped, mapping)
        mapping = infusions.convert_rates(database, mapping)
        shard_tables = f"{queries.grid(edition, shipped)}; {sofa.shard_tables(shipped)}"
        shard_tables += f"; {queries.results(mapping)}"
        exclusions.update(_left_out(database, shards, shard_tables, files[0]))
        categories = {
            name: database.sql(f"select distinct {name} from stays order by 1").df()[name].dropna()
            for name in (*CATEGORICAL, *edition.described)
        }
        for shard in range(shards):
            database.execute(f"set variable shard = {shard}; {shard_tables}")
            stays = database.execute(queries.DESCRIBED.format(", ".join(categories))).df()
            if stays.empty:
                continue
            rows = database.execute(queries.inputs(shipped)).df()
            rows["variable"] = pd.Categorical(rows.pop("name"))
            rows["value"] = rows["value"].to_numpy(float, na_value=float("nan"))
            rows = harmonise(rows, mapping, trusted={*shipped.variables, *variables}).rows
            admission = stays[["age", "hours_before_icu", "stay_number"]].assign(
                **{name: pd.Categorical(stays[name], known) for name, known in categories.items()}
            )
            yield Records(
                rows.assign(variable=rows["variable"].cat.set_categories(variables)).dropna(
                    subset="variable"
                ),
                stays,
                admission[["age", "hours_before_icu", *CATEGORICAL]],
                variables=variables,
                catalogue=mapping.catalogue,
                evidence=evidence.of_shard(database, labels_read),
                conventions=edition.conventions,
                quantities=database.execute(sofa.quantities(shipped, edition)).df(),
                admission=admission,
                later=LATER,
                notes=[*NOTES, *edition.notes],
                exclusions=dict(exclusions),
            )
            exclusions = Counter()


def scan(file: Path) -> str:
    if file.suffix.lower() == ".parquet":
        return f"(select columns(*)::text from read_parquet({literal(file)}))"
    return f"read_csv({literal(file)}, {PUBLISHED_CSV})"


def _count(database: duckdb.DuckDBPyConnection, query: str) -> int:
    return int(database.execute(f"select count(*) from {query}").fetchall()[0][0])


def _load(
    database: duckdb.DuckDBPyConnection,
    folder: Path,
    edition: Edition,
    tables: dict[str, str],
    mapping: Mapping,
    added: Mapping,
) -> tuple[int, Counter[str]]:
    """One pass over each large file keeps the wanted items. Gives the shards and the exclusions."""
    listed = _count(database, tables["icustays"])
    shards = -(-listed // STAYS_PER_SHARD)
    joined = queries.JOINED.format(**tables)
    described = with_columns(joined, **dict.fromkeys(edition.described, "text"))
    database.execute(queries.stays(edition, described, shards))
    exclusions = Counter({"stays with no patient or admission": listed - _count(database, "stays")})
    for name, query in queries.events(tables, mapping, added).items():
        sorted_out = f"select * replace (if(cause is null, shard, -1) as shard) from ({query})"
        write_shards(database, sorted_out, folder, name)
        exclusions.update(counts(database, f"from all_{name} where shard = -1"))
    return shards, exclusions


def _require_values(database: duckdb.DuckDBPyConnection, added: Mapping) -> None:
    """A mistyped item id would otherwise become an input that is always missing."""
    for name in sorted({target.name for target in added.variables.values()} - set(HOURLY)):
        own = items.listed(added, name)
        if not _count(database, f"({queries.ITEM_VALUES}) where item in {own}"):
            raise InputError(
                f"data.mapping: no charted, laboratory, input or output row of the items {own} "
                f"has a number for '{name}'. Check the ids. For text, add values:, and for a "
                "procedure or a single dose, add value: 1."
            )


def _left_out(
    database: duckdb.DuckDBPyConnection, shards: int, shard_tables: str, source: Path
) -> Counter[str]:
    exclusions, with_pulse = Counter[str](), 0
    for shard in range(shards):
        database.execute(f"set variable shard = {shard}; {shard_tables}")
        with_pulse += _count(database, "grid")
        exclusions += counts(database, queries.LEFT_OUT)
    if not with_pulse:
        raise InputError(f"No adult stay in {source} has a charted heart rate.")
    minors = exclusions["stays of minors"] = _count(database, "stays where age < 18")
    exclusions["stays with no heart rate"] = _count(database, "stays") - minors - with_pulse
    return exclusions
