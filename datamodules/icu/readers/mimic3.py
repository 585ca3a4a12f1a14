"""MIMIC-III, from its published files (Johnson et al. 2016): CareVue and MetaVision.

Its tables are given MIMIC-IV's shape, and then read by the same code. Time 0 is ICU admission, so
that SOFA at the end of hour 23 is the first day's.
"""

from collections.abc import Iterator
from pathlib import Path

from datamodules.icu.mapping import Mapping
from datamodules.icu.readers.mimic import sofa, stream
from datamodules.icu.readers.mimic.edition import Edition
from datamodules.icu.readers.mimic.infusions import CHARTED, CHARTED_HOURS, CHARTED_STOP
from datamodules.icu.records import Records
from datamodules.icu.sofa import Conventions

TABLES = (
    "ICUSTAYS", "PATIENTS", "ADMISSIONS", "CHARTEVENTS", "LABEVENTS", "OUTPUTEVENTS",
    "INPUTEVENTS_CV", "INPUTEVENTS_MV",
)  # fmt: skip
OPTIONAL = ("PRESCRIPTIONS", "MICROBIOLOGYEVENTS", "PROCEDUREEVENTS_MV")
HIDDEN_AGE = 91
"""For ages over 89, which are hidden by a birth 300 years back. MIMIC-IV has the same number."""
REWRITTEN = "if(statusdescription = 'Rewritten', 'orders that were rewritten', null) as flaw"
# By MIMIC-IV's name: the query, which names the files' tables in braces.
SHAPES = {
    "icustays": "select *, icustay_id as stay_id from {icustays}",
    "patients": "from {patients}",
    "admissions": "select *, ethnicity as race from {admissions}",
    "chartevents": """
        select icustay_id as stay_id, itemid, charttime, storetime, value, valuenum,
               if(error = '1', 'rows marked as errors', null) as flaw
        from {chartevents}""",
    "outputevents": """
        select icustay_id as stay_id, itemid, charttime, storetime, value,
               if(iserror = '1', 'rows marked as errors', null) as flaw
        from {outputevents}""",
    # There are no specimen ids, so a specimen is all that was drawn at one time.
    "labevents": f"""
        select subject_id, hadm_id, charttime, null as storetime, valuenum, null::text as flaw,
               hash(subject_id, charttime) >> 1 as specimen_id,
               if(itemid = '50800', '{sofa.SPECIMEN_TYPE}', itemid) as itemid,
               if(trim(value) = 'ART', 'ART.', value) as value
        from {{labevents}}""",
    "inputevents": f"""
        select icustay_id as stay_id, itemid, starttime, endtime, storetime, rate, rateuom,
               patientweight, statusdescription, {REWRITTEN}
        from {{inputevents_mv}}
        union all
        select icustay_id, itemid, charttime,
               (try_cast(charttime as timestamp) + interval {CHARTED_HOURS} hour)::text, storetime,
               coalesce(rate, if(stopped in ('Stopped', 'D/C''d'), '0', null)),
               -- CareVue writes mcg/kg/min as mcgkgmin.
               regexp_replace(regexp_replace(rateuom, '([^/])(min|hr)$', '\\1/\\2'),
                              '([^/])kg/', '\\1/kg/'),
               null, if(stopped in ('Stopped', 'D/C''d'), '{CHARTED_STOP}', '{CHARTED}'), null
        from {{inputevents_cv}}""",
    "procedureevents": f"""
        select icustay_id as stay_id, itemid, starttime, storetime, {REWRITTEN}
        from {{procedureevents_mv}}""",
    # An order has a date alone, so it was started at some time of that day.
    "prescriptions": """
        select subject_id, hadm_id, drug, drug_type, route, startdate as starttime,
               try_cast(startdate as timestamp) + interval '23:59:59' as latest
        from {prescriptions}""",
    "microbiologyevents": "from {microbiologyevents}",
}
OWN_QUANTITIES = """
select stay_id, "at", 'map' as quantity, value from pressure
union all
select stay_id, "at", quantity, value from dose
union all
-- The plain sum of the last 24 h, at the end of each hour once there are so many.
select stay_id, origin + to_hours(hour), 'urine_per_day', sum(volume)
from (
    select *, unnest(generate_series(greatest(ceil(time), 24)::int, floor(time)::int + 24)) as hour
    from (select *, epoch("at" - origin) / 3600 as time from voided join grid using (stay_id))
    where time >= 0
)
group by all
union all
-- Results from the 6 h before admission count for the first hour.
select stay_id, greatest("at", origin), quantity, value
from laboratory join grid using (stay_id) where "at" >= origin - interval 6 hour
"""


def _tables(given: dict[str, str]) -> dict[str, str]:
    absent = ["{" + name + "}" for name in map(str.lower, OPTIONAL) if name not in given]
    return {
        name: f"({query.format(**given)})"
        for name, query in SHAPES.items()
        if not any(table in query for table in absent)
    }


MIMIC3 = Edition(
    mapping="mimic3",
    tables=_tables,
    described=("insurance", "language", "marital_status", "religion", "dbsource"),
    age=f"""if(date_sub('year', dob::timestamp, intime::timestamp) > 150, {HIDDEN_AGE},
               date_sub('year', dob::timestamp, intime::timestamp))""",
    origin="intime",
    hours="""greatest(ceil(epoch(
        least(coalesce(outtime, last), last + interval 24 hour) - intime) / 3600), 1)::bigint""",
    conventions=Conventions(keeps_last_score=False, lead_hours=0),
    own_quantities=OWN_QUANTITIES,
    notes=(
        "MIMIC-III does not say when a laboratory result was stored, so it counts from when the "
        "sample was taken, which is earlier than a clinician could have seen it.",
        "Data: MIMIC-III, Johnson et al. 2016, PhysioNet.",
    ),
)


def find_files(path: Path) -> list[Path]:
    """Nothing, unless `path` has an `ICUSTAYS` table."""
    if not any(path.glob("icustays.*", case_sensitive=False)):
        return []
    return stream.published_files(path, TABLES, OPTIONAL)


def read_records(
    files: list[Path], mapping: Mapping | None = None, labelled: bool = False
) -> Iterator[Records]:
    return stream.read_records(MIMIC3, files, mapping or Mapping(), labelled)
