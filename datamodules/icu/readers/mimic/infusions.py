"""MIMIC's infusions, as doses known at each hour's end.

MetaVision records intervals at one rate. CareVue charts the rate at points in time, about hourly.
"""

from dataclasses import replace

import duckdb

from datamodules.icu import units
from datamodules.icu.catalogue import HOURLY
from datamodules.icu.mapping import Mapping
from datamodules.icu.readers.mimic.items import listed

CARRIED_HOURS = 24
"""A new rate or bag is entered late, often only once it has run out. So an entry that ends in a
change or an empty bag is no stop: its rate stands until the next is known, for at most so long."""
CHARTED, CHARTED_STOP, CHARTED_HOURS = "Charted", "Charted stop", 4
"""The `ending` of CareVue's entries. The latest one stands, for at most so long."""

DOSES = f"""
create view infusions as
select rates.* exclude (rate, unit, weight),
    coalesce(ending in ('{CHARTED}', '{CHARTED_STOP}'), false) as charted,
    if(charted, weighed.value, rates.weight) as kilograms, case
    when charted and rate = 0 then 0
    -- mimic-code: with a weight of 1, this unit is a slip for mcg/kg/min.
    when unit = 'mg/kg/min' and kilograms = 1 then rate
    when not by_weight then rate * factor
    when kilograms between {HOURLY["weight"].low} and {HOURLY["weight"].high}
        then rate * factor / kilograms end as value
from rates left join dose_units using (item, unit)
asof left join (
    select stay_id, known, avg(value) as value from chart where item in {{weights}} group by all
) as weighed on rates.stay_id = weighed.stay_id and rates.known >= weighed.known
"""
HOURS = f"""
with entry as (
    select stay, item, if(ending = '{CHARTED_STOP}', 0, value) as value, hours, charted,
           epoch(until - origin) / 3600 as stops,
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
        arg_max(value, (stops, -value)) filter (charted and time <= stops),
        max(value) filter (time <= stops),
        arg_max(if(time <= stops + carried, value, 0), (stops, -carried, value))
    ) as value
    from spread group by all
)
select stay, time, item::text as name, value from dose
qualify value > 0 or lag(value, 1, 1) over (partition by stay, item order by time) > 0
"""
"""The rate at the end of each hour, and 0 at the first after a stop."""


def convert_rates(database: duckdb.DuckDBPyConnection, mapping: Mapping) -> Mapping:
    """The view `infusions`: the shard's `rates`, with a `value` in the catalogue's unit if any.

    Gives the mapping without the units of these items, since each row states its own.
    """
    pairs = database.execute("select distinct item, unit from all_rates where unit is not null")
    rows = [
        (item, unit, found.factor, found.by_weight)
        for item, unit in pairs.fetchall()
        for name in [mapping.target(str(item)).name]
        if (found := units.conversion(name, unit, mapping.own_unit(name)))
    ]
    database.execute("create table dose_units (item int, unit text, factor double, by_weight bool)")
    for row in rows:
        database.execute("insert into dose_units values (?, ?, ?, ?)", row)
    database.execute(DOSES.format(weights=listed(mapping, "weight")))
    converted = {str(row[0]): mapping.target(str(row[0]))._replace(unit=None) for row in rows}
    return replace(mapping, variables=mapping.variables | converted)
