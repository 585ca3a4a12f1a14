"""AKI and Sepsis-3 on the MIMIC-IV demo, copied many times, against the same rules in plain SQL.

The peer is DuckDB with all its threads and no cap on memory. It loads only the items that the
labels need, in one pass over each file, and keeps them in memory, while we read every input too. Up
to SOFA's quantities it runs the same SQL as we do, so a second row times the rules alone. Both
sides must give the same onsets, and the score is the number of positive labels.
"""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from benchmarks.race import Row, in_turns, row
from benchmarks.scale import copy_table
from datamodules.icu.labels import aki, sepsis
from datamodules.icu.mapping import Mapping
from datamodules.icu.readers import mimic4
from datamodules.icu.readers.mimic import evidence, infusions, queries, sofa, stream
from datamodules.icu.records import Records
from datamodules.icu.sofa import CRITERIA

NEEDED = {
    "heart_rate", "weight", "continuous_dialysis", "gcs_eyes", "gcs_verbal", "gcs_motor",
    *(name for criterion in CRITERIA for name in criterion.needs),
}  # fmt: skip
GRADES = " ".join(
    f"when quantity = '{c.quantity}' and value::float {c.compare} {cut}::float then {score}"
    for c in CRITERIA
    for score, cut in sorted(c.thresholds.items(), reverse=True)
)
ORGAN = " ".join(f"when '{c.quantity}' then '{c.organ}'" for c in CRITERIA)
WORST = " + ".join(
    f"coalesce(max(score) filter (organ = '{organ}'), 0)" for organ in {c.organ for c in CRITERIA}
)
# Times are `t`, in seconds from each stay's time 0.
RULES = f"""
with risen as (
    select stay, t, v,
        min(v) over (w range between 172800 preceding and 1 preceding) as days,
        min(v) over (w range between 604800 preceding and 1 preceding) as week
    from (select stay, t, avg(value) as v from creatinine group by all)
    window w as (partition by stay order by t)
), covered as (
    select stay, t, value,
           coalesce(t - lag(t) over (partition by stay order by t), 3600) / 3600 as h
    from urine
), summed as (
    select stay, t, sum(value) over six as v6, sum(h) over six as h6,
           sum(value) over twelve as v12, sum(h) over twelve as h12,
           sum(value) over day as v24, sum(h) over day as h24
    from covered window w as (partition by stay order by t), six as (w range 21600 preceding),
        twelve as (w range 43200 preceding), day as (w range 86400 preceding)
), weighed as (
    select stay, if(t = min(t) over (partition by stay), -1e12::bigint, t) as t, kg
    from (select stay, t, avg(value) as kg from weight group by all)
), injured as (
    select stay, t from risen where v >= 1.5 * week or v >= days + 0.3
    union all select stay, t from continuous_dialysis
    union all select stay, t from summed asof join weighed using (stay, t) join span using (stay)
    where t > opens + 21600 and t < closes + 7200 and round(h6, 6) >= 6 and round(h6, 6) < 12
      and (round(v6 / kg / h6, 4) < 0.5 or (round(h12, 6) >= 12 and round(v12 / kg / h12, 4) < 0.5)
           or (round(h24, 6) >= 24 and round(v24 / kg / h24, 4) < 0.3))
), culture as (
    select stay, t, t as rank, t + 1 as opens, t + 259200 as closes from culture_taken
    union all select stay, t, t + 86399.5, t, t + 345599 from culture_day
), suspicion as (
    select a.stay, coalesce(arg_min(c.t, rank) filter (a.t >= opens), a.t) as t
    from antibiotic_start as a join culture as c
        on a.stay = c.stay and a.t between c.t - 86400 and closes
    group by a.stay, a.t
), graded as (
    select stay, ceil(time)::int as hour, case quantity {ORGAN} end as organ,
           max(case {GRADES} end) as score
    from quantities semi join suspicion using (stay) group by all having score > 0
), failing as (
    select stay, ends * 3600 as t
    from (select *, unnest(range(hour, hour + 24)) as ends from graded) join span using (stay)
    where ends between 1 and hours group by stay, ends having {WORST} >= 2
)
select id, aki / 3600 as aki, sepsis / 3600 as sepsis from span
left join (select stay, min(t) as aki from injured group by all) using (stay)
left join (
    select s.stay, min(greatest(s.t, f.t)) as sepsis from suspicion as s join failing as f
        on s.stay = f.stay and f.t between s.t - 172800 and s.t + 86400
    group by all
) using (stay)
"""
SPAN = """
create or replace table span as
select stay, stay_id::text as id, hours, epoch(intime - origin) as opens,
       epoch(outtime - origin) as closes from grid
"""


def labels(data: Path, copies: int = 100) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        database.execute("set enable_progress_bar = false")
        for file in mimic4.find_files(data / "mimic-iv-demo"):
            copy_table(database, file, Path(folder, file.parent.name, file.stem), copies)
        files, parts = mimic4.find_files(Path(folder)), list[Records]()

        def ours() -> pd.DataFrame:
            parts[:] = mimic4.read_records(files)
            return _onsets(parts)

        def theirs() -> pd.DataFrame:
            _load(database, files)
            return database.execute(RULES).df()

        for name, sides in {
            "from the files": (ours, theirs),
            "from loaded events": (lambda: _onsets(parts), lambda: database.execute(RULES).df()),
        }.items():
            seconds, found = in_turns(*sides)
            own, other = (table.set_index("id").sort_index().astype(float) for table in found)
            pd.testing.assert_frame_equal(own, other, check_index_type=False)
            positive = int(np.isfinite(own).to_numpy().sum())
            title = f"AKI and Sepsis-3 {name}, demo x {copies}"
            yield row(title, "DuckDB SQL", 2, *seconds, ours_score=positive, peer_score=positive)


def _onsets(parts: Iterable[Records]) -> pd.DataFrame:
    return pd.concat(
        part.stays[["id"]].assign(aki=aki.onsets(part), sepsis=sepsis.onsets(part))
        for part in parts
    )


def _load(database: duckdb.DuckDBPyConnection, files: list[Path]) -> None:
    database.execute(
        "use memory; detach database if exists peer; attach ':memory:' as peer; use peer"
    )
    edition, mapping = mimic4.MIMIC4, Mapping.load("mimic4")
    needed = {item: target for item, target in mapping.variables.items() if target.name in NEEDED}
    mapping = replace(mapping, variables=needed)
    tables = edition.tables({file.stem: stream.scan(file) for file in files})
    database.execute(queries.stays(edition, queries.JOINED.format(**tables), 1))
    for name, query in queries.events(tables, mapping, Mapping()).items():
        database.execute(f"create table {name} as from ({query}) where cause is null")
    for name, (_, query) in evidence.ORDERS.items():
        database.execute(f"create table {name}_rows as {query.format(**tables)}")
    database.execute("create view all_rates as from rates")
    infusions.convert_rates(database, mapping)
    database.execute(f"{queries.grid(edition, mapping)}; {sofa.shard_tables(mapping)}; {SPAN}")
    database.execute(f"create table quantities as {sofa.quantities(mapping, edition)}")
    for name, query in evidence.queries(tables, mapping, mapping).items():
        database.execute(
            f"""create table {name} as select stay, epoch("at" - origin)::bigint as t, value
                from ({query}) join grid using (stay_id) where value is not null"""
        )
