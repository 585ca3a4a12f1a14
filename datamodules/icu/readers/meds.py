"""A MEDS folder: one stream of coded events for each subject, and the data set's own splits."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from datamodules.core.errors import InputError
from datamodules.core.names import fold_name
from datamodules.icu import units
from datamodules.icu.mapping import Mapping
from datamodules.icu.readers.database import (
    STAYS_PER_SHARD,
    literal,
    scratch_database,
    write_shards,
)
from datamodules.icu.records import Records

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
select start.subject_id, start.time as start, stop.time as stop,
       (dense_rank() over (order by start.subject_id) - 1)
           % (count(*) over () // $size + 1) as shard,
       start.subject_id || '#'
           || row_number() over (partition by start.subject_id order by start.time) as id,
       -- A death counts if the patient had not left the hospital alive before it.
       if(death >= start.time
          and (home.time is null or death <= home.time or home.code ilike '%died%'),
          if(home.code ilike '%died%' and death::time = '00:00', home.time, death), null) as death,
       date_sub('year', birth, start.time) as age,
       case sex when 'f' then 'female' when 'm' then 'male' else sex end as sex,
       nullif(split_part(start.code, '//', 2), '') as icu_type
from (from marker where kind = $admission) as start
asof left join (from marker where kind = $discharge) as stop
    on start.subject_id = stop.subject_id and start.time < stop.time
asof left join (from marker where kind = $hospital_discharge) as home
    on start.subject_id = home.subject_id and start.time < home.time
join subject on start.subject_id = subject.subject_id
"""
EVENTS = """
select shard, id, epoch(time - start) / 3600 as time, name, stops, numeric_value::double as value
from events join wanted using (code) join stays using (subject_id)
where time >= start - interval 24 hour and time <= coalesce(stop, time)
"""
# A change of rate ends one infusion and starts another at the same moment, which is no stop.
MEASUREMENTS = """
select id, time, name, if(stops, 0, value) as value from measured
qualify not stops or bool_and(stops) over (partition by id, time, name)
"""
DESCRIBED = """
select id, subject_id::text as patient, epoch(start) as start, age, sex, icu_type,
       epoch(death - start) / 3600 as death_time, epoch(stop - start) / 3600 as discharge_time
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
        database.execute(
            f"create view events as from read_parquet([{listed}], union_by_name = true)"
        )
        framing = {key: code for key, code in mapping.codes.items() if f"${key}" in STAYS}
        database.execute(STAYS, framing | {"size": STAYS_PER_SHARD})
        stays = database.execute("select shard, sex, icu_type from stays").df()
        if stays.empty:
            raise InputError(
                f"No event is coded {mapping.codes['admission']}. Set codes: in data.mapping."
            )
        codes = database.execute("select distinct code from events").df()["code"]
        wanted = pd.DataFrame(
            {"code": codes, "name": [_key(code, mapping) for code in codes]}
        ).dropna()
        if wanted.empty:
            raise InputError(f"data.mapping matches no code. They look like '{codes.iloc[0]}'.")
        wanted["stops"] = wanted["code"].str.startswith(mapping.codes["infusion_end"])
        database.register("wanted", wanted)
        write_shards(database, EVENTS, folder, "measured")
        variables = tuple({mapping.variables[name].name for name in wanted["name"]})
        notes = [f"{len(codes) - len(wanted)} codes that data.mapping does not name are not used."]
        for shard in sorted(stays["shard"].unique()):
            database.execute(f"set variable shard = {shard}")
            own, rows = database.execute(DESCRIBED).df(), database.execute(MEASUREMENTS).df()
            names, values = mapping.apply(pd.Categorical(rows["name"]), rows["value"].to_numpy())
            position = pd.Index(own["id"]).get_indexer(rows["id"])
            rows = units.as_fractions(
                rows[["time"]].assign(stay=position, variable=names, value=values)
            )
            units.check_all(rows)
            if splits is not None:
                own["set"] = own["patient"].map(splits).fillna("train")
            static = own[["age"]].astype(float)
            for name in ("sex", "icu_type"):
                static[name] = pd.Categorical(own[name], sorted(stays[name].dropna().unique()))
            yield Records(rows, own, static, variables=variables, notes=notes)


def _key(code: str, mapping: Mapping) -> str | None:
    """The longest run of the code's `//` parts that the mapping names."""
    parts = fold_name(code).split("//")
    runs = (
        "//".join(parts[i : i + n])
        for n in range(len(parts), 0, -1)
        for i in range(len(parts) - n + 1)
    )
    return next((run for run in runs if run in mapping.variables), None)
