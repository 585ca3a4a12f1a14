"""What the labels read in MIMIC, by the time of charting and under mimic-code's conventions."""

from pathlib import Path

import duckdb
import pandas as pd

from datamodules.icu.catalogue import EVENTS
from datamodules.icu.mapping import Mapping
from datamodules.icu.readers.database import write_shards
from datamodules.icu.readers.mimic.items import listed

ANTIBIOTICS = """
amikacin amoxicill amphotericin ampicillin anidulafungin azithromycin aztreonam cefaclor cefadroxil
cefazolin cefdinir cefditoren cefepime cefotaxime cefotetan cefoxitin cefpirome cefpodoxime
cefprozil ceftaroline ceftazidime ceftibuten ceftriaxone cefuroxime cephalexin cephalothin
chloramphenicol cipro clarithromycin clavulanate clindamycin dirithromycin doxycy erythromycin
gentamicin kanamycin linezolid meropenem methicillin metronidazole minocycline moxifloxacin
mupirocin nafcillin neomycin nitrofurantoin norfloxacin ofloxacin oxacillin penicillin piperacillin
rifampin streptomycin sulfadiazine sulfamethoxazole sulfisoxazole tazobactam tetracycline
tobramycin trimethoprim vancomycin
"""
BRANDS = """
augmentin avelox azactam bactrim bactroban biaxin bicillin ceftin claforan cleocin cubicin flagyl
fortaz keflex kefzol levaquin macrobid macrodantin maxipime mefoxin minocin omnicef rifadin rocephin
septra suprax synercid tazicef timentin unasyn vancocin vantin vibramycin zinacef zithromax zosyn
zyvox
"""
ADMISSION_WEIGHTS = (226512, 762)
# By variable: the table that it needs, and its rows. An order's start is known to lie from
# `starttime` to `latest`.
ORDERS = {
    "antibiotic_start": (
        "prescriptions",
        f"""
        select shard, stay_id, greatest("at", intime) as "at" from (
            select hadm_id::int as hadm_id, try_cast(starttime as timestamp) as "at",
                   try_cast(latest as timestamp) as latest
            from {{prescriptions}}
            where regexp_matches(lower(drug), '{"|".join((ANTIBIOTICS + BRANDS).split())}')
              and not regexp_matches(lower(drug), 'cream|gel|ophth oint|desensitization')
              and not regexp_matches(lower(trim(route)), 'ear|eye|^(a[dsu]|o[dsu]|tp|)$')
            qualify bool_or(drug_type != 'BASE') over (partition by drug, route)
        ) join stays using (hadm_id)
        where latest >= intime and "at" < coalesce(outtime, closes)""",
    ),
    "culture_taken": (
        "microbiologyevents",
        """
        select distinct shard, stay_id, try_cast(charttime as timestamp) is not null as timed,
               coalesce(try_cast(charttime as timestamp), try_cast(chartdate as timestamp)) as "at"
        from {microbiologyevents} as e join stays on e.subject_id::int = stays.subject_id
        where "at" between intime - interval 4 day and closes""",
    ),
}


def store_orders(database: duckdb.DuckDBPyConnection, folder: Path, tables: dict[str, str]) -> None:
    """The antibiotics and the cultures, where their files are given."""
    for name, (table, query) in ORDERS.items():
        if table in tables:
            write_shards(database, query.format(**tables), folder, f"{name}_rows")


def queries(tables: dict[str, str], shipped: Mapping, mapping: Mapping) -> dict[str, str]:
    """By variable. Measurements are of the `shipped` items alone, whose units are known."""
    found = {
        "creatinine": f"""
            select stay_id, "at", value from labs join grid using (subject_id)
            where item in {listed(shipped, "creatinine")} and value <= 150
              and "at" between intime - interval 7 day and coalesce(outtime, closes)""",
        "urine": 'select stay_id, "at", volume as value from voided',
        # The first weight on admission holds from before the stay, whenever it was charted.
        "weight": f"""
            select stay_id, round(value, 3) as value, if(
                item in {ADMISSION_WEIGHTS}
                and chart."at" = min(chart."at") over (partition by stay_id, item),
                intime - interval 2 hour, chart."at") as "at"
            from chart join grid using (stay_id)
            where item in {listed(shipped, "weight")} and value > 0 and value < 1500""",
    }
    for name, (table, _) in ORDERS.items():
        if table in tables:
            found[name] = f'select stay_id, "at", 1.0::double as value from {name}_rows'
    if cultures := found.get("culture_taken"):
        found["culture_taken"] = f"{cultures} where timed"
        found["culture_day"] = f"{cultures} where not timed"
    for name in {target.name for target in mapping.variables.values()} & set(EVENTS):
        charted = f"""
            select stay_id, "at", value from (
                from chart union all by name from outputs
                union all by name select stay_id, "at", item, value from labs
                join grid using (subject_id) where "at" between opens and closes
            ) where item in {listed(mapping, name)} and value != 0"""
        found[name] = f"{found[name]} union all {charted}" if name in found else charted
    return found


def of_shard(
    database: duckdb.DuckDBPyConnection, queries: dict[str, str]
) -> dict[str, pd.DataFrame]:
    timed = """
        select stay, epoch("at" - origin) / 3600 as time, value
        from ({}) join grid using (stay_id) where value is not null"""
    return {name: database.execute(timed.format(query)).df() for name, query in queries.items()}
