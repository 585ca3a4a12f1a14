"""MIMIC-IV, streamed from its published `hosp/` and `icu/` files (Johnson et al. 2023).

Time 0 is an hour before the first heart rate, rounded up to a clock hour. An input counts from when
it was stored, if that is later than when it was charted.
"""

from collections.abc import Iterator
from pathlib import Path

import duckdb
import pandas as pd

from datamodules.core.errors import InputError
from datamodules.icu import units
from datamodules.icu.mapping import Mapping
from datamodules.icu.readers import mimic4_sofa
from datamodules.icu.readers.database import (
    STAYS_PER_SHARD,
    literal,
    scratch_database,
    write_shards,
)
from datamodules.icu.records import Records
from datamodules.icu.sofa import MIMIC_CODE

TABLES = {
    "icu": ("icustays", "chartevents", "inputevents", "outputevents"),
    "hosp": ("patients", "admissions", "labevents"),
}
NOTES = [
    "The SOFA targets follow mimic-code, which scores an intubated patient's GCS as 15 and lets "
    "ventilation episodes look ahead. They are targets only: the inputs are the three GCS parts, "
    "intubation and ventilation as known at the time, and laboratory results once stored.",
    "Data: MIMIC-IV, Johnson et al. 2023, PhysioNet.",
]

STAYS = """
create table stays as
select stay_id::int as stay_id, subject_id::int as subject_id, hadm_id::int as hadm_id,
       (dense_rank() over (order by subject_id::int) - 1) % {shards} as shard,
       intime::timestamp as intime, outtime::timestamp as outtime,
       coalesce(deathtime, if(hospital_expire_flag = '1', dischtime, null))::timestamp as deathtime,
       anchor_age::int + year(intime::timestamp) - anchor_year::int as age,
       case gender when 'F' then 'female' when 'M' then 'male' end as sex,
       first_careunit as icu_type, race, admission_type, admission_location,
       epoch(intime::timestamp - admittime::timestamp) / 3600 as hours_before_icu
from {icustays} as i join {patients} as p using (subject_id)
join {admissions} as a using (subject_id, hadm_id)
"""
CHARTED = """charttime::timestamp as "at",
    greatest(charttime::timestamp, storetime::timestamp) as known"""
EVENTS = {
    "chart": f"""
        select shard, stays.stay_id, itemid::int as item, {CHARTED},
               if(itemid::int in ({{texts}}), trim(value), null) as text, valuenum::double as value
        from {{chartevents}} as e join stays on e.stay_id::int = stays.stay_id""",
    "labs": f"""
        select shard, p.subject_id, e.hadm_id::int as hadm_id, specimen_id::int as specimen,
               itemid::int as item, {CHARTED}, if(itemid::int = 52033, value, null) as text,
               valuenum::double as value
        from {{labevents}} as e
        join (select distinct subject_id, shard from stays) as p
            on e.subject_id::int = p.subject_id""",
    "outputs": f"""
        select shard, stays.stay_id, itemid::int as item, {CHARTED}, value::double as value
        from {{outputevents}} as e join stays on e.stay_id::int = stays.stay_id""",
    "infusions": """
        select shard, stays.stay_id, itemid::int as item, starttime::timestamp as "at",
               endtime::timestamp as until,
               greatest(starttime::timestamp, storetime::timestamp) as known,
               rate::double * case
                   when rateuom = 'mg/kg/min' and patientweight::double != 1 then 1000
                   when rateuom = 'units/min' then 60 else 1 end as value
        from {inputevents} as e join stays on e.stay_id::int = stays.stay_id""",
}
GRID = """
create or replace table grid as
select row_number() over (order by stay_id) - 1 as stay, stays.*, first,
       date_trunc('hour', first - interval 1 microsecond) as origin,
       date_diff('hour', first, last) + 1 as hours
from stays join (
    select stay_id, min("at") as first, max("at") as last
    from chart where item = 220045 group by all
) using (stay_id)
where age >= 18
"""
INPUTS = """
with point as (
    select stay, origin, item::text as name, known, value from chart join grid using (stay_id)
    where item not in (223849, 229314, 226732) and value is not null
    union all
    select stay, origin, 'intubated', known, (text = 'No Response-ETT')::int
    from chart join grid using (stay_id) where item = 223900
    union all
    select stay, origin, 'ventilated', known, (status = 'invasive')::int
    from support join grid using (stay_id)
    union all
    select stay, origin, item::text, known, value from outputs join grid using (stay_id)
    union all
    -- A blood gas counts once it is known to be arterial.
    select stay, origin, item::text, greatest(known, typed), value
    from labs join grid using (subject_id)
    left join (select specimen, min(known) as typed from labs where text = 'ART.' group by all)
        using (specimen)
    where "at" >= origin - interval 24 hour and known <= origin + to_hours(hours)
      and (item not in (50821, 50818, 50817) or typed is not null)
), running as (
    -- An infusion gives its rate at the end of each hour, and 0 at the first after it stops.
    select stay, item, value, epoch(until - origin) / 3600 as stops, unnest(range(
        greatest(ceil(epoch(known - origin) / 3600), 1)::int,
        floor(epoch(until - origin) / 3600)::int + 2
    )) as time
    from infusions join grid using (stay_id) where value is not null
)
select stay, epoch(known - origin) / 3600 as time, name, value from point
union all
select stay, time, item::text, max(if(time <= stops, value, 0)) from running group by all
"""
DESCRIBED = """
select stay_id::text as id, subject_id::text as patient, hours, epoch(origin) as start,
       epoch(deathtime - origin) / 3600 as death_time,
       epoch(outtime - origin) / 3600 as discharge_time,
       age, hours_before_icu, sex, icu_type, race, admission_type, admission_location
from grid order by stay
"""
PUBLISHED_CSV = "all_varchar = true, header = true, delim = ',', quote = '\"'"
CATEGORICAL = ("sex", "icu_type", "race", "admission_type", "admission_location")


def find_files(path: Path) -> list[Path]:
    """Nothing, unless `path` has an `icu/icustays` table."""
    if not any((path / "icu").glob("icustays.*")):
        return []
    files = []
    for folder, names in TABLES.items():
        for name in names:
            found = [
                f
                for end in ("csv.gz", "csv", "parquet")
                if (f := path / folder / f"{name}.{end}").exists()
            ]
            if not found:
                raise InputError(f"{path} has no {folder}/{name}.csv.gz. Add the published file.")
            files.append(found[0])
    return files


def read_records(files: list[Path]) -> Iterator[Records]:
    mapping = Mapping.load("mimic4")
    variables = (*dict.fromkeys(target.name for target in mapping.variables.values()), "intubated")
    with scratch_database(files[0].parent.parent) as (database, folder):
        shards, exclusions = _load(database, folder, files, [*map(int, mapping.variables)])
        categories = {
            name: database.execute(f"select distinct {name} from stays order by 1")
            .df()[name]
            .dropna()
            for name in CATEGORICAL
        }
        for shard in range(shards):
            database.execute(f"set variable shard = {shard}; {GRID}; {mimic4_sofa.SUPPORT}")
            stays = database.execute(DESCRIBED).df()
            if stays.empty:
                continue
            rows = database.execute(INPUTS).df()
            names, values = mapping.apply(
                pd.Categorical(rows.pop("name")),
                rows["value"].to_numpy(float, na_value=float("nan")),
            )
            rows = rows.assign(variable=names, value=values)
            static = stays[["age", "hours_before_icu"]].assign(
                **{name: pd.Categorical(stays[name], known) for name, known in categories.items()}
            )
            yield Records(
                units.as_fractions(rows[rows["variable"].isin(variables)]),
                stays,
                static,
                variables=variables,
                conventions=MIMIC_CODE,
                quantities=database.execute(mimic4_sofa.QUANTITIES).df(),
                notes=NOTES,
                exclusions=exclusions,
            )
            exclusions = {}


def _load(
    database: duckdb.DuckDBPyConnection, folder: Path, files: list[Path], items: list[int]
) -> tuple[int, dict[str, int]]:
    """One pass over each large file keeps the wanted items. Gives the shards and the exclusions."""
    tables = {
        file.name.partition(".")[0]: f"(select columns(*)::text from read_parquet({literal(file)}))"
        if file.suffix == ".parquet"
        else f"read_csv({literal(file)}, {PUBLISHED_CSV})"
        for file in files
    }

    def count(query: str) -> int:
        return int(database.execute(f"select count(*) from {query}").fetchall()[0][0])

    shards = -(-count(tables["icustays"]) // STAYS_PER_SHARD)
    database.execute(STAYS.format(shards=shards, **tables))
    wanted = ", ".join(map(str, {*items, *mimic4_sofa.ITEMS}))
    for name, query in EVENTS.items():
        filled = query.format(texts=mimic4_sofa.TEXTS, **tables)
        write_shards(database, f"{filled} where itemid::int in ({wanted})", folder, name)
    minors, with_pulse = count("stays where age < 18"), 0
    for shard in range(shards):
        database.execute(f"set variable shard = {shard}; {GRID}")
        with_pulse += count("grid")
    if not with_pulse:
        raise InputError(f"No adult stay in {files[0]} has a charted heart rate.")
    return shards, {
        "stays of minors": minors,
        "stays with no heart rate": count("stays") - minors - with_pulse,
    }
