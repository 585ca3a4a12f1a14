"""MIMIC-IV, streamed from its published `hosp/` and `icu/` files (Johnson et al. 2023).

Time 0 is an hour before the first heart rate, rounded up to a clock hour. An input counts from when
it was stored, if that is later than when it was charted.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import duckdb
import pandas as pd

from datamodules.core.errors import InputError
from datamodules.icu.harmonise import harmonise
from datamodules.icu.mapping import Mapping
from datamodules.icu.readers import mimic4_sofa, mimic_infusions
from datamodules.icu.readers.database import (
    STAYS_PER_SHARD,
    counts,
    literal,
    scratch_database,
    with_columns,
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
    "Of the event tables, only the items that the mapping `mimic4` names and SOFA needs are read.",
    "Data: MIMIC-IV, Johnson et al. 2023, PhysioNet.",
]

STAYS = """
create table stays as
select stay_id::int as stay_id, subject_id::int as subject_id, hadm_id::int as hadm_id,
       (dense_rank() over (order by subject_id::int) - 1) % {shards} as shard,
       intime::timestamp as intime, outtime::timestamp as outtime,
       intime::timestamp - interval {slack} hour as opens,
       coalesce(outtime, dischtime, 'infinity')::timestamp + interval {slack} hour as closes,
       coalesce(deathtime, if(hospital_expire_flag = '1', dischtime, null))::timestamp as deathtime,
       anchor_age::int + year(intime::timestamp) - anchor_year::int as age,
       case gender when 'F' then 'female' when 'M' then 'male' end as sex,
       first_careunit as icu_type, race, admission_type, admission_location,
       insurance, language, marital_status, anchor_year_group as year_group,
       row_number() over (partition by subject_id order by intime::timestamp) as stay_number,
       epoch(intime::timestamp - admittime::timestamp) / 3600 as hours_before_icu
from {icustays} as i join {patients} as p using (subject_id)
join {admissions} as a using (subject_id, hadm_id)
"""
SLACK_HOURS = 48
"""Charting begins before a stay and goes on after it. Rows further out than this are misdated."""
CHARTED = """try_cast(charttime as timestamp) as "at",
    greatest("at", try_cast(storetime as timestamp)) as known"""
OF_STAY = """
    stays.stay_id, itemid::int as item, case
        when stays.stay_id is null then 'rows of no known stay'
        when ("at" between opens and closes and {ends}) is not true
            then 'rows dated outside their stay' end as cause
"""
# A row with a `cause` is counted, and goes into no shard.
EVENTS = {
    "chart": f"""
        select shard, {CHARTED}, {OF_STAY.format(ends="true")},
               if(itemid::int in ({{texts}}), trim(value), null) as text, valuenum::double as value
        from {{chartevents}} as e left join stays on e.stay_id::int = stays.stay_id""",
    "labs": f"""
        select shard, p.subject_id, e.hadm_id::int as hadm_id, specimen_id::int as specimen,
               itemid::int as item, {CHARTED}, if(itemid::int = 52033, value, null) as text,
               valuenum::double as value,
               if(p.subject_id is null or "at" is null, '{{no_stay}}', null) as cause
        from {{labevents}} as e
        left join (select distinct subject_id, shard from stays) as p
            on e.subject_id::int = p.subject_id""",
    "outputs": f"""
        select shard, {CHARTED}, {OF_STAY.format(ends="true")}, value::double as value
        from {{outputevents}} as e left join stays on e.stay_id::int = stays.stay_id""",
    "rates": f"""
        select shard, try_cast(starttime as timestamp) as "at",
               try_cast(endtime as timestamp) as until,
               greatest("at", try_cast(storetime as timestamp)) as known,
               {OF_STAY.format(ends='until between "at" and closes')},
               rate::double as rate, rateuom as unit, patientweight::double as weight,
               statusdescription as ending
        from {{inputevents}} as e left join stays on e.stay_id::int = stays.stay_id""",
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
NO_STAY = "laboratory results from outside every ICU stay"
SUPPORT_ITEMS = "223849, 229314, 226732"
RESULTS = """
create or replace table results as
select stay, origin, item, value, greatest(known, typed) as known,
       -- A blood gas counts once it is known to be arterial.
       case when stay is null then '{no_stay}'
            when item in ({gases}) and typed is null then 'blood gases not known to be arterial'
       end as cause
from labs left join grid on labs.subject_id = grid.subject_id
    and "at" >= origin - interval 24 hour and known <= origin + to_hours(hours)
left join (select specimen, min(known) as typed from labs where text = 'ART.' group by all)
    using (specimen)
"""
INPUTS = f"""
with point as (
    select stay, origin, item::text as name, known, value from chart join grid using (stay_id)
    where item not in ({SUPPORT_ITEMS})
    union all
    select stay, origin, 'intubated', known, (text = 'No Response-ETT')::int
    from chart join grid using (stay_id) where item = 223900 and text is not null
    union all
    select stay, origin, 'ventilated', known, (status = 'invasive')::int
    from support join grid using (stay_id)
    union all
    select stay, origin, item::text, known, value from outputs join grid using (stay_id)
    union all
    select stay, origin, item::text, known, value from results where cause is null
)
select stay, epoch(known - origin) / 3600 as time, name, value from point
union all ({mimic_infusions.HOURS})
"""
LEFT_OUT = """
select cause from results
union all
select 'rows of minors and of stays with no heart rate'
from (select stay_id from chart union all select stay_id from outputs
      union all select stay_id from infusions) anti join grid using (stay_id)
union all
select 'ventilator modes and oxygen devices of no known kind'
from charted_support semi join grid using (stay_id) where status is null
union all
select case when value is null then 'infusions with no rate in a usable unit, such as boluses'
            when known > origin + to_hours(hours) then 'infusions entered after their stay' end
from infusions join grid using (stay_id)
"""
DESCRIBED = """
select stay_id::text as id, subject_id::text as patient, hours, epoch(origin) as start,
       epoch(deathtime - origin) / 3600 as death_time,
       epoch(outtime - origin) / 3600 as discharge_time,
       age, hours_before_icu, sex, icu_type, race, admission_type, admission_location,
       insurance, language, marital_status, year_group, stay_number
from grid order by stay
"""
PUBLISHED_CSV = "all_varchar = true, header = true, delim = ',', quote = '\"'"
CATEGORICAL = ("sex", "icu_type", "race", "admission_type", "admission_location")
NOT_INPUTS = ("insurance", "language", "marital_status", "year_group")
LATER = (
    "los", "outtime", "last_careunit", "dischtime", "deathtime", "dod", "discharge_location",
    "hospital_expire_flag", "death_time", "discharge_time",
)  # fmt: skip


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
        shards, exclusions = _load(database, folder, files, mapping)
        categories = {
            name: database.execute(f"select distinct {name} from stays order by 1")
            .df()[name]
            .dropna()
            for name in (*CATEGORICAL, *NOT_INPUTS)
        }
        for shard in range(shards):
            database.execute(f"set variable shard = {shard}; {_shard_tables(mapping)}")
            stays = database.execute(DESCRIBED).df()
            if stays.empty:
                continue
            rows = database.execute(INPUTS).df()
            rows["variable"] = pd.Categorical(rows.pop("name"))
            rows["value"] = rows["value"].to_numpy(float, na_value=float("nan"))
            rows = harmonise(rows, mapping, trusted=mapping.variables).rows
            admission = stays[["age", "hours_before_icu", "stay_number"]].assign(
                **{name: pd.Categorical(stays[name], known) for name, known in categories.items()}
            )
            yield Records(
                rows[rows["variable"].isin(variables)],
                stays,
                admission.drop(columns=["stay_number", *NOT_INPUTS]),
                admission=admission,
                later=LATER,
                variables=variables,
                conventions=MIMIC_CODE,
                quantities=database.execute(mimic4_sofa.QUANTITIES).df(),
                notes=NOTES,
                exclusions=dict(exclusions),
            )
            exclusions = Counter()


def _shard_tables(mapping: Mapping) -> str:
    gases = ", ".join(item for item, target in mapping.variables.items() if target.when)
    return f"{GRID}; {mimic4_sofa.SUPPORT}; {RESULTS.format(gases=gases, no_stay=NO_STAY)}"


def _load(
    database: duckdb.DuckDBPyConnection, folder: Path, files: list[Path], mapping: Mapping
) -> tuple[int, Counter[str]]:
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
    tables["inputevents"] = with_columns(tables["inputevents"], statusdescription="text")
    tables["patients"] = with_columns(tables["patients"], anchor_year_group="text")
    tables["admissions"] = with_columns(
        tables["admissions"], insurance="text", language="text", marital_status="text"
    )
    database.execute(STAYS.format(shards=shards, slack=SLACK_HOURS, **tables))
    wanted = ", ".join(map(str, {*map(int, mapping.variables), *mimic4_sofa.ITEMS}))
    exclusions = Counter[str]()
    for name, query in EVENTS.items():
        filled = query.format(texts=mimic4_sofa.TEXTS, no_stay=NO_STAY, **tables)
        rows = f"({filled} where itemid::int in ({wanted}))"
        sorted_out = f"select * replace (if(cause is null, shard, -1) as shard) from {rows}"
        write_shards(database, sorted_out, folder, name)
        exclusions += counts(database, f"from all_{name} where shard = -1")
    mimic_infusions.convert_rates(database, mapping)
    minors, with_pulse = count("stays where age < 18"), 0
    for shard in range(shards):
        database.execute(f"set variable shard = {shard}; {_shard_tables(mapping)}")
        with_pulse += count("grid")
        exclusions += counts(database, LEFT_OUT)
    if not with_pulse:
        raise InputError(f"No adult stay in {files[0]} has a charted heart rate.")
    exclusions["stays of minors"] = minors
    exclusions["stays with no heart rate"] = count("stays") - minors - with_pulse
    exclusions["stays with no patient or admission"] = count(tables["icustays"]) - count("stays")
    return shards, exclusions
