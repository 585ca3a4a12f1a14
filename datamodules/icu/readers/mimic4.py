"""MIMIC-IV, from its published `hosp/` and `icu/` files (Johnson et al. 2023).

Time 0 is an hour before the first heart rate, rounded up to a clock hour.
"""

from collections.abc import Iterator
from pathlib import Path

from datamodules.icu.mapping import Mapping
from datamodules.icu.readers.database import with_columns
from datamodules.icu.readers.mimic import stream
from datamodules.icu.readers.mimic.edition import Edition
from datamodules.icu.records import Records
from datamodules.icu.sofa import MIMIC_CODE

ICU = ("icustays", "chartevents", "inputevents", "outputevents")
HOSPITAL = ("patients", "admissions", "labevents")
OWN_QUANTITIES = """
select stay_id, "at", 'map' as quantity, avg(value) as value from pressure group by all
union all
select stay_id, date_trunc('hour', "at" - interval 1 microsecond) + interval 1 hour,
       'urine_per_day', max(volume / hours * 24)
from (
    select stay_id, "at", sum(volume) over w as volume, sum(hours) over w as hours
    from (
        select *, date_diff('minute', coalesce(lag("at") over w, first), "at") / 60 as hours
        from voided join (select stay_id, first from grid) using (stay_id)
        window w as (partition by stay_id order by "at")
    )
    window w as (partition by stay_id order by "at" range interval 23 hour preceding)
)
where round(hours, 2) between 22 and 30 group by all
union all
from laboratory
"""


def _tables(given: dict[str, str]) -> dict[str, str]:
    tables = given | {
        "patients": f"""(
            select *, anchor_year_group as year_group
            from {with_columns(given["patients"], anchor_year_group="text")})""",
        "inputevents": with_columns(given["inputevents"], statusdescription="text"),
    }
    for name in stream.EVENT_TABLES & tables.keys():
        tables[name] = f"(select *, null::text as flaw from {tables[name]})"
    if "prescriptions" in given:
        tables["prescriptions"] = f"(select *, starttime as latest from {given['prescriptions']})"
    return tables


MIMIC4 = Edition(
    mapping="mimic4",
    tables=_tables,
    described=("insurance", "language", "marital_status", "year_group"),
    age="anchor_age::int + year(intime::timestamp) - anchor_year::int",
    origin="date_trunc('hour', first - interval 1 microsecond)",
    hours="date_diff('hour', first, last) + 1",
    conventions=MIMIC_CODE,
    own_quantities=OWN_QUANTITIES,
    notes=("Data: MIMIC-IV, Johnson et al. 2023, PhysioNet.",),
)


def find_files(path: Path) -> list[Path]:
    """Nothing, unless `path` has an `icu/icustays` table."""
    if not any((path / "icu").glob("icustays.*")):
        return []
    return [
        *stream.published_files(path / "icu", ICU, ("procedureevents",)),
        *stream.published_files(path / "hosp", HOSPITAL, ("prescriptions", "microbiologyevents")),
    ]


def read_records(
    files: list[Path], mapping: Mapping | None = None, labelled: bool = False
) -> Iterator[Records]:
    return stream.read_records(MIMIC4, files, mapping or Mapping(), labelled)
