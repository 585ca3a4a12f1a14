"""MetaVision's infusions, which are intervals at one rate, as doses known at each hour's end."""

import duckdb

from datamodules.icu import units
from datamodules.icu.catalogue import HOURLY
from datamodules.icu.mapping import Mapping

CARRIED_HOURS = 24
"""A new rate or bag is entered late, often only once it has run out. So an entry that ends in a
change or an empty bag is no stop: its rate stands until the next is known, for at most so long."""

DOSES = f"""
create view infusions as
select * exclude (rate, unit, weight, factor, by_weight), case
    -- mimic-code: with a weight of 1, this unit is a slip for mcg/kg/min.
    when unit = 'mg/kg/min' and weight = 1 then rate
    when not by_weight then rate * factor
    when weight between {HOURLY["weight"].low} and {HOURLY["weight"].high}
        then rate * factor / weight end as value
from rates left join dose_units using (item, unit)
"""
HOURS = f"""
with entry as (
    select stay, item, value, hours, epoch(until - origin) / 3600 as stops,
           epoch(known - origin) / 3600 as known,
           if(regexp_matches(ending, '^(change|finished)', 'i'), {CARRIED_HOURS}, 0) as carried
    from infusions join grid using (stay_id) where value is not null
), spread as (
    select *, unnest(generate_series(
        greatest(ceil(known), 1)::int,
        least(floor(greatest(stops + {CARRIED_HOURS}, known)) + 1, hours)::int
    )) as time
    from entry
), dose as (
    -- An entry's end, and how it ended, are looked at only once that time has passed.
    select stay, time, item, coalesce(
        max(value) filter (time <= stops),
        arg_max(if(time <= stops + carried, value, 0), (stops, -carried, value))
    ) as value
    from spread group by all
)
select stay, time, item::text as name, value from dose
qualify value > 0 or lag(value, 1, 1) over (partition by stay, item order by time) > 0
"""
"""The rate at the end of each hour, and 0 at the first after a stop."""


def convert_rates(database: duckdb.DuckDBPyConnection, mapping: Mapping) -> None:
    """The view `infusions`: the shard's `rates`, with a `value` in the catalogue's unit if any."""
    pairs = database.execute("select distinct item, unit from all_rates where unit is not null")
    rows = [
        (item, unit, found.factor, found.by_weight)
        for item, unit in pairs.fetchall()
        if (found := units.conversion(mapping.target(str(item)).name, unit))
    ]
    database.execute("create table dose_units (item int, unit text, factor double, by_weight bool)")
    for row in rows:
        database.execute("insert into dose_units values (?, ?, ?, ?)", row)
    database.execute(DOSES)
