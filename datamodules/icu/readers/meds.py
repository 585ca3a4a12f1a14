"""A MEDS folder: one stream of coded events for each subject, and the data set's own splits."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from datamodules.core.errors import InputError
from datamodules.core.names import fold_name
from datamodules.icu import units
from datamodules.icu.harmonise import harmonise
from datamodules.icu.mapping import Mapping
from datamodules.icu.readers import meds_infusions
from datamodules.icu.readers.database import (
    STAYS_PER_SHARD,
    counts,
    literal,
    scratch_database,
    with_columns,
    write_shards,
)
from datamodules.icu.records import Records

LIFE = ("MEDS_BIRTH", "MEDS_DEATH")
INFUSION = ("infusion_start", "infusion_end")
HOURS_BEFORE = {"creatinine": 7 * 24, "culture_taken": 72}
HOURS_AFTER = {"culture_taken": 24}
"""Labels look further beyond a stay than inputs, which start 24 h before it and end with it."""
STAYS = """
create table stays as
with marker as (
    select subject_id, time, code, split_part(code, '//', 1) as kind from events
    where split_part(code, '//', 1) in
        ($admission, $discharge, $hospital_discharge, $sex, 'MEDS_BIRTH', 'MEDS_DEATH')
), subject as (
    select subject_id, min(time) filter (kind = 'MEDS_BIRTH') as birth,
           min(time) filter (kind = 'MEDS_DEATH') as death,
           any_value(lower(split_part(code, '//', 2))) filter (kind = $sex) as sex
    from marker group by all
)
select start.subject_id, start.time as start,
       -- Without a discharge of its own, a stay is over by the next admission or by going home.
       if(stop.time > again.time, null, stop.time) as discharge,
       coalesce(discharge, least(again.time, home.time)) as bound, home.time as home,
       (dense_rank() over (order by start.subject_id) - 1)
           % (count(*) over () // $size + 1) as shard,
       row_number() over (partition by start.subject_id order by start.time) as stay_number,
       start.subject_id || '#' || stay_number as id,
       -- A death counts if the patient had not left the hospital alive before it.
       if(death >= start.time
          and (home.time is null or death <= home.time or home.code ilike '%died%'),
          if(home.code ilike '%died%' and death::time = '00:00', home.time, death), null) as death,
       date_sub('year', birth, start.time) as age,
       case sex when 'f' then 'female' when 'm' then 'male' else sex end as sex,
       nullif(split_part(start.code, '//', 2), '') as icu_type
from (from marker where kind = $admission) as start
asof left join (from marker where kind = $admission) as again
    on start.subject_id = again.subject_id and start.time < again.time
asof left join (from marker where kind = $discharge) as stop
    on start.subject_id = stop.subject_id and start.time < stop.time
asof left join (from marker where kind = $hospital_discharge) as home
    on start.subject_id = home.subject_id and start.time < home.time
join subject on start.subject_id = subject.subject_id
"""
EVENTS = """
select coalesce(shard, -1) as shard, id, epoch(time - start) / 3600 as time, name, starts, stops,
       numeric_value::double as value, trim(text_value::text) as text,
       coalesce(events.unit::text, wanted.unit) as unit, order_id::text as order_id,
       if(id is null, 'events from outside every ICU stay', null) as cause
from events join wanted using (code)
left join stays on events.subject_id = stays.subject_id
    and time between start - to_hours(hours_before)
        and coalesce(bound + to_hours(hours_after), 'infinity')
"""
MEASURED = "select * exclude (shard, cause) from measured"
DESCRIBED = """
select id, subject_id::text as patient, epoch(start) as start, age, sex, icu_type, stay_number,
       epoch(death - start) / 3600 as death_time,
       epoch(discharge - start) / 3600 as discharge_time, epoch(bound - start) / 3600 as bound,
       epoch(home - start) / 3600 as hospital_discharge_time
from stays where shard = getvariable('shard') order by id
"""


def find_files(path: Path) -> list[Path]:
    data = sorted((path / "data").rglob("*.parquet")) if (path / "metadata").is_dir() else []
    return data and [*data, *(path / "metadata").glob("subject_splits.parquet")]


def read_records(files: list[Path], mapping: Mapping) -> Iterator[Records]:
    if not mapping.variables:
        raise InputError(
            "MEDS codes need a mapping. Set data.mapping to a YAML file, or to mimic4."
        )
    data, splits = [f for f in files if f.name != "subject_splits.parquet"], None
    if len(data) < len(files):
        splits = (
            pd.read_parquet(files[-1]).astype(str).set_index("subject_id")["split"].map(fold_name)
        )
    with scratch_database(files[0].parent) as (database, folder):
        listed = ", ".join(map(literal, data))
        table = f"read_parquet([{listed}], union_by_name = true)"
        optional = with_columns(table, text_value="text", unit="text", order_id="text")
        database.execute(f"create view events as from {optional}")
        framing = {key: code for key, code in mapping.codes.items() if f"${key}" in STAYS}
        database.execute(STAYS, framing | {"size": STAYS_PER_SHARD})
        stays = database.execute("select shard, sex, icu_type from stays").df()
        if stays.empty:
            raise InputError(
                f"No event is coded {mapping.codes['admission']}. Set codes: in data.mapping."
            )
        wanted, exclusions = _wanted(database, mapping)
        database.register("wanted", wanted)
        write_shards(database, EVENTS, folder, "measured")
        exclusions += counts(database, "from all_measured where shard = -1")
        names = set(wanted["name"]) & set(mapping.variables)
        variables = tuple({mapping.variables[name].name for name in names})
        for shard in sorted(stays["shard"].unique()):
            database.execute(f"set variable shard = {shard}")
            own, rows = database.execute(DESCRIBED).df(), database.execute(MEASURED).df()
            rows["stay"] = pd.Index(own["id"]).get_indexer(rows.pop("id"))
            rows = _measurements(rows, own, mapping, exclusions)
            if splits is not None:
                own["set"] = own["patient"].map(splits).fillna("train")
            static = own[["age"]].astype(float)
            for name in ("sex", "icu_type"):
                static[name] = pd.Categorical(own[name], sorted(stays[name].dropna().unique()))
            yield Records(
                rows,
                own,
                static,
                variables=variables,
                catalogue=mapping.catalogue,
                admission=static.assign(stay_number=own["stay_number"]),
                later=("death_time", "discharge_time"),
                exclusions=dict(exclusions),
            )
            exclusions = Counter()


def _wanted(
    database: duckdb.DuckDBPyConnection, mapping: Mapping
) -> tuple[pd.DataFrame, Counter[str]]:
    """The codes that the mapping names, and the count of the events that have another."""
    codes = database.execute("select code, count(*) as n from events group by all order by 1").df()
    keys = {*mapping.variables, *(k for t in mapping.variables.values() for k in t.when or ())}
    codes["name"] = [_key(code, keys) for code in codes["code"]]
    wanted = codes.dropna()
    if not wanted["name"].isin(mapping.variables).any():
        raise InputError(f"data.mapping matches no code. They look like '{codes['code'].iloc[0]}'.")
    # A code may end in its unit, as in LAB//50912//mg/dL.
    last = wanted["code"].str.split("//").str[-1]
    variables = [mapping.target(name).name for name in wanted["name"]]
    is_unit = [
        bool(units.conversion(name, part, mapping.own_unit(name)))
        for name, part in zip(variables, last, strict=True)
    ]
    wanted = wanted.assign(
        hours_before=[HOURS_BEFORE.get(name, 24) for name in variables],
        hours_after=[HOURS_AFTER.get(name, 0) for name in variables],
        unit=last.where(np.array(is_unit) & (last.map(fold_name) != wanted["name"])),
        starts=wanted["code"].str.startswith(mapping.codes["infusion_start"]),
        stops=wanted["code"].str.startswith(mapping.codes["infusion_end"]),
    )
    frames = codes["code"].str.split("//").str[0].isin([*mapping.codes.values(), *LIFE])
    frames &= ~codes["code"].str.startswith(tuple(mapping.codes[key] for key in INFUSION))
    others = int(codes.loc[codes["name"].isna() & ~frames, "n"].sum())
    return wanted, Counter({"events whose code data.mapping does not name": others})


def _measurements(
    rows: pd.DataFrame, stays: pd.DataFrame, mapping: Mapping, exclusions: Counter[str]
) -> pd.DataFrame:
    """A shard's events in the catalogue's names and units."""
    groups, keep = rows.groupby("name").indices, np.ones(len(rows), dtype=bool)
    values = rows["value"].to_numpy(np.float64, na_value=np.nan, copy=True)
    for name, own in groups.items():
        target = mapping.variables.get(str(name))
        if target is None:  # It only says something about other events.
            keep[own] = False
            continue
        if target.values:
            numbers = {fold_name(text): number for text, number in target.values.items()}
            values[own] = rows["text"].iloc[own].map(fold_name, na_action="ignore").map(numbers)
        for code, text in (target.when or {}).items():
            met = _accompanied(rows.iloc[own], rows.iloc[groups.get(code, [])], text)
            exclusions[f"values of {target.name} where {code} is not '{text}'"] += int((~met).sum())
            keep[own] &= met
    values[rows["stops"].to_numpy(bool)] = 0  # An end carries the amount given, and no rate.
    unit = rows["unit"].mask(rows["stops"] | (rows["unit"] == "UNK"))
    rows = rows.assign(value=values, unit=unit.astype("category"))[keep]
    rows = rows.assign(variable=rows["name"].astype("category")).reset_index(drop=True)
    found = harmonise(rows, mapping)
    exclusions.update(found.exclusions)
    rows = found.rows.join(rows[["starts", "stops", "order_id"]])
    return meds_infusions.as_doses(rows, stays["bound"].to_numpy(np.float64, na_value=np.nan))


def _accompanied(rows: pd.DataFrame, others: pd.DataFrame, text: str) -> np.ndarray:
    """[row] whether there are `others` at its time, and all of them have this text."""
    agrees = others["text"].map(fold_name) == fold_name(text)
    agrees = agrees.groupby([others["stay"], others["time"]]).all()
    moments = pd.MultiIndex.from_frame(rows[["stay", "time"]])
    return moments.isin(agrees.index[agrees])


def _key(code: str, keys: set[str]) -> str | None:
    """The longest run of the code's `//` parts that is one of the keys."""
    parts = fold_name(code).split("//")
    runs = (
        "//".join(parts[i : i + n])
        for n in range(len(parts), 0, -1)
        for i in range(len(parts) - n + 1)
    )
    return next((run for run in runs if run in keys), None)
