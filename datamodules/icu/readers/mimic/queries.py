"""The SQL that takes MIMIC's tables to stays, to shards of events, and to a shard's inputs."""

from datamodules.icu.mapping import Mapping
from datamodules.icu.readers.mimic import infusions, sofa
from datamodules.icu.readers.mimic.edition import Edition
from datamodules.icu.readers.mimic.evidence import ADMISSION_WEIGHTS
from datamodules.icu.readers.mimic.items import listed, number

SLACK_HOURS = 48
"""Charting begins before a stay and goes on after it. Rows further out than this are misdated."""
NO_STAY = "laboratory results from outside every ICU stay"
JOINED = """(
    from {icustays} as i join {patients} as p using (subject_id)
    join {admissions} as a using (subject_id, hadm_id))"""
CHARTED = """try_cast(charttime as timestamp) as "at",
    greatest("at", try_cast(storetime as timestamp)) as known"""
OF_STAY = f"""
    stays.stay_id, itemid::int as item, case
        when flaw is not null then flaw
        when stays.stay_id is null then 'rows of no known stay'
        -- A weight on admission holds for the stay, whenever it was charted.
        when itemid::int in {ADMISSION_WEIGHTS} and "at" is not null then null
        when ("at" between opens and closes and {{ends}}) is not true
            then 'rows dated outside their stay' end as cause
"""
ITEM_VALUES = """
select item from all_chart where value is not null
union all select item from all_labs where value is not null
union all select item from all_outputs where value is not null
union all select item from all_rates where rate is not null
"""
LEFT_OUT = """
select cause from results
union all
select 'rows of minors and of stays with no heart rate'
from (select stay_id from chart union all select stay_id from outputs
      union all select stay_id from rates) anti join grid using (stay_id)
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
       epoch(intime - origin) / 3600 as admitted, epoch(deathtime - origin) / 3600 as death_time,
       epoch(outtime - origin) / 3600 as discharge_time,
       epoch(dischtime - origin) / 3600 as hospital_discharge_time,
       age, hours_before_icu, stay_number, {}
from grid order by stay
"""


def stays(edition: Edition, joined: str, shards: int) -> str:
    # Named anew, since a column would keep the upper case of its file's header.
    names = ("race", "admission_type", "admission_location", *edition.described)
    described = ", ".join(f"{name} as {name}" for name in names)
    return f"""
create table stays as
select stay_id::int as stay_id, subject_id::int as subject_id, hadm_id::int as hadm_id,
       (dense_rank() over (order by subject_id::int) - 1) % {shards} as shard,
       intime::timestamp as intime, outtime::timestamp as outtime,
       intime::timestamp - interval {SLACK_HOURS} hour as opens,
       coalesce(outtime, dischtime, 'infinity')::timestamp + interval {SLACK_HOURS} hour as closes,
       coalesce(deathtime, if(hospital_expire_flag = '1', dischtime, null))::timestamp as deathtime,
       dischtime::timestamp as dischtime,
       {edition.age} as age, case gender when 'F' then 'female' when 'M' then 'male' end as sex,
       first_careunit as icu_type, {described},
       row_number() over (partition by subject_id order by intime::timestamp) as stay_number,
       epoch(intime::timestamp - admittime::timestamp) / 3600 as hours_before_icu
from {joined}
"""


def events(tables: dict[str, str], mapping: Mapping, added: Mapping) -> dict[str, str]:
    """The wanted rows of each kind. One with a `cause` is counted, and goes into no shard."""
    wanted = f"itemid::int in {tuple({*map(int, mapping.variables), *sofa.ITEMS})}"
    of_stay = "as e left join stays on e.stay_id::int = stays.stay_id"
    charted = f"shard, {CHARTED}, {OF_STAY.format(ends='true')}"
    chart, infused = tables["chartevents"], wanted
    # An item with a fixed value says that something was done, so only its start matters.
    if acts := ", ".join(item for item, own in added.variables.items() if own.value is not None):
        starts = "".join(
            f""" union all by name select stay_id, itemid, starttime as charttime, storetime, flaw
                 from {tables[name]} where itemid::int in ({acts})"""
            for name in ("inputevents", "procedureevents")
            if name in tables
        )
        chart, infused = f"(from {chart}{starts})", f"{wanted} and itemid::int not in ({acts})"
    return {
        "chart": f"""
            select {charted}, {number(mapping, "valuenum")} as value, if(
                itemid::int in {listed(mapping, "ventilated", "gcs_verbal")}, trim(e.value), null
            ) as text
            from {chart} {of_stay} where {wanted}""",
        "labs": f"""
            select shard, p.subject_id, e.hadm_id::int as hadm_id, specimen_id::bigint as specimen,
                   itemid::int as item, {CHARTED}, {number(added, "valuenum")} as value,
                   if(itemid::int = {sofa.SPECIMEN_TYPE}, e.value, null) as text,
                   if(p.subject_id is null or "at" is null, '{NO_STAY}', null) as cause
            from {tables["labevents"]} as e
            left join (select distinct subject_id, shard from stays) as p
                on e.subject_id::int = p.subject_id
            where {wanted}""",
        "outputs": f"""
            select {charted}, {number(added, "e.value")} as value
            from {tables["outputevents"]} {of_stay} where {wanted}""",
        "rates": f"""
            select shard, try_cast(starttime as timestamp) as "at",
                   try_cast(endtime as timestamp) as until,
                   greatest("at", try_cast(storetime as timestamp)) as known,
                   {OF_STAY.format(ends='until between "at" and closes')},
                   rate::double as rate, rateuom as unit, patientweight::double as weight,
                   statusdescription as ending
            from {tables["inputevents"]} {of_stay} where {infused}""",
    }


def grid(edition: Edition, shipped: Mapping) -> str:
    return f"""
create or replace table grid as
select row_number() over (order by stay_id) - 1 as stay, stays.*, first,
       {edition.origin} as origin, {edition.hours} as hours
from stays join (
    select stay_id, min("at") as first, max("at") as last
    from chart where item in {listed(shipped, "heart_rate")} group by all
) using (stay_id)
where age >= 18
"""


def results(mapping: Mapping) -> str:
    gases = ", ".join(item for item, target in mapping.variables.items() if target.when)
    return f"""
create or replace view results as
select stay, origin, item, value, greatest(known, typed) as known,
       -- A blood gas counts once it is known to be arterial.
       case when stay is null then '{NO_STAY}'
            when item in ({gases}) and typed is null then 'blood gases not known to be arterial'
       end as cause
from labs left join grid on labs.subject_id = grid.subject_id
    and "at" >= origin - interval 24 hour and known <= origin + to_hours(hours)
left join (select specimen, min(known) as typed from labs where text = 'ART.' group by all)
    using (specimen)
"""


def inputs(shipped: Mapping) -> str:
    return f"""
with point as (
    select stay, origin, item::text as name, known, value from chart join grid using (stay_id)
    where item not in {listed(shipped, "ventilated")}
    union all
    select stay, origin, 'intubated', known, (text in {sofa.INTUBATED})::int
    from chart join grid using (stay_id)
    where item in {listed(shipped, "gcs_verbal")} and text is not null
    union all
    select stay, origin, 'ventilated', known, (status = 'invasive')::int
    from support join grid using (stay_id)
    union all
    select stay, origin, item::text, known, value from outputs join grid using (stay_id)
    union all
    select stay, origin, item::text, known, value from results where cause is null
)
select stay, epoch(known - origin) / 3600 as time, name, value from point
union all ({infusions.HOURS})
"""
