"""The quantities that SOFA is scored from, under mimic-code's conventions for MIMIC-IV.

They use the time of charting and may look ahead, so they are targets and never inputs. Thresholds
and windows are `datamodules.icu.sofa`'s.
"""

from datamodules.icu.mapping import Mapping
from datamodules.icu.readers.database import literal

URINE = "226557, 226558, 226559, 226560, 226561, 226563, 226564, 226565, 226567, 226584"
IRRIGATED_URINE, IRRIGANT, SPECIMEN_TYPE, OXYGEN_DEVICE = 227489, 227488, 52033, 226732
OXYGEN_FLOWS = (223834, 227582, 227287)
ITEMS = (IRRIGATED_URINE, IRRIGANT, SPECIMEN_TYPE, OXYGEN_DEVICE, *OXYGEN_FLOWS)
"""Needed here, besides those of the inputs."""
TEXTS = "223849, 229314, 226732, 223900"

_MODES = Mapping.load("mimic4").target("223849").values or {}
# In falling priority: each kind of support, with its devices and its ventilator modes.
KINDS = {
    "tracheostomy": ("Tracheostomy tube", "Trach mask"),
    "invasive": tuple(text for text, invasive in _MODES.items() if invasive),
    "non-invasive": ("Bipap mask", "CPAP mask", "DuoPaP", "NIV", "NIV-ST"),
    "high flow": ("High flow nasal cannula",),
    "oxygen": (
        "Non-rebreather", "Face tent", "Aerosol-cool", "Venti mask", "Medium conc mask",
        "Ultrasonic neb", "Vapomist", "Oxymizer", "High flow neb", "Nasal cannula",
    ),
    "none": ("None",),
}  # fmt: skip
_KIND_ROWS = ", ".join(
    f"({literal(text)}, {literal(kind)}, {rank})"
    for rank, (kind, texts) in enumerate(KINDS.items())
    for text in texts
)

SUPPORT = f"""
create or replace table charted_support as
with entry as (
    select stay_id, "at", known, item, text from chart where item in (223849, 229314, 226732)
)
select * from entry left join (values {_KIND_ROWS}) as kind(text, status, rank) using (text);
-- As an input: the highest support among the entries stored together.
create or replace table support as
select stay_id, known, arg_min(status, rank) as status from charted_support
where status is not null group by all
"""

QUANTITIES = f"""
with
first_entry as (
    -- A device counts only if an oxygen flow was charted with it.
    from charted_support
    where item != {OXYGEN_DEVICE}
       or (stay_id, "at") in (select (stay_id, "at") from chart where item in {OXYGEN_FLOWS})
    qualify row_number() over (partition by stay_id, "at", item order by known desc, text desc) = 1
),
status as (
    select stay_id, "at", arg_min(status, rank) as status from first_entry
    where status is not null group by all
),
stretch as (
    -- A status lasts to the next one, unless 14 clock hours or more pass.
    select *, if(date_diff('hour', "at", lead("at") over w) < 14, lead("at") over w, "at") as until,
           coalesce(date_diff('hour', lag("at") over w, "at") < 14
                    and status = lag(status) over w, false)
           or coalesce(until > "at" and status = lead(status) over w, false) as has_company
    from status window w as (partition by stay_id order by "at")
),
invasive as (from stretch where status = 'invasive' and has_company),
gas as (
    select subject_id, max("at") as "at", max(value) filter (item = 50821) as pao2,
           max(case when value > 20 and value <= 100 then value
                    when value > 0.2 and value <= 1 then value * 100 end)
               filter (item = 50816) as fio2
    from labs where item in (50821, 50816, {SPECIMEN_TYPE}) group by subject_id, specimen
    having max(text) = 'ART.' and pao2 is not null
),
charted_fio2 as (
    select subject_id, "at",
           max(case when value >= 20 and value <= 100 then value
                    when value > 0.2 and value <= 1 then value * 100 end) as fio2
    from chart join stays using (stay_id) where item = 223835 group by all having fio2 is not null
),
ratio as (
    select gas.subject_id, gas."at", 100 * pao2 / coalesce(
        gas.fio2, if(gas."at" - charted."at" <= interval 4 hour, charted.fio2, null)
    ) as value
    from gas asof left join charted_fio2 as charted
        on gas.subject_id = charted.subject_id and gas."at" >= charted."at"
),
ratio_of_stay as (select stay_id, "at", value from ratio join grid using (subject_id)),
assessment as (
    select stay_id, "at", max(value) filter (item = 220739) as eyes,
           max(value) filter (item = 223901) as motor,
           max(if(text = 'No Response-ETT', 0, value)) filter (item = 223900) as verbal
    from chart where item in (220739, 223900, 223901) group by all
),
with_previous as (
    select *, if("at" - lag("at") over w < interval 6 hour, lag(assessment) over w, null) as before
    from assessment window w as (partition by stay_id order by "at")
),
voided as (
    select stay_id, "at", first, sum(if(item = {IRRIGANT} and value > 0, -value, value)) as volume
    from outputs join grid using (stay_id) where item in ({URINE}, {IRRIGATED_URINE}, {IRRIGANT})
    group by all
),
covered as (
    select *, date_diff('minute', coalesce(lag("at") over w, first), "at") / 60 as hours
    from voided window w as (partition by stay_id order by "at")
),
day as (
    select stay_id, "at", sum(volume) over w as volume, sum(hours) over w as hours from covered
    window w as (partition by stay_id order by "at" range interval 23 hour preceding)
),
quantity as (
    select stay_id, "at", 'pf_ratio' as quantity, value from ratio_of_stay
    union all
    select gas.stay_id, gas."at", 'pf_ventilated', value
    from ratio_of_stay as gas asof join invasive
        on gas.stay_id = invasive.stay_id and gas."at" >= invasive."at"
    where gas."at" <= until
    union all
    select stay_id, "at",
           case item when 51265 then 'platelets' when 50885 then 'bilirubin'
                     else 'creatinine' end, value
    from labs join grid using (hadm_id)
    where value > 0 and (item in (51265, 50885) or (item = 50912 and value <= 150))
    union all
    select stay_id, "at", 'map', avg(value) from chart
    where item in (220052, 220181, 225312) and value > 0 and value < 300 group by all
    union all
    -- Only an infusion that runs at the end of an hour counts for it.
    select stay_id,
           unnest(generate_series(
               date_trunc('hour', "at") + interval 1 hour, until, interval 1 hour
           )),
           case item when 221906 then 'norepinephrine' when 221289 then 'epinephrine'
                     when 221662 then 'dopamine' else 'dobutamine' end, value
    from infusions where item in (221906, 221289, 221662, 221653)
    union all
    select stay_id, "at", 'gcs', case
        when coalesce(verbal, before.verbal) = 0 then 15
        when before.verbal = 0 then coalesce(eyes, 4) + verbal + coalesce(motor, 6)
        else coalesce(eyes, before.eyes, 4) + coalesce(verbal, before.verbal, 5)
             + coalesce(motor, before.motor, 6) end
    from with_previous
    union all
    select stay_id, date_trunc('hour', "at" - interval 1 microsecond) + interval 1 hour,
           'urine_per_day', max(volume / hours * 24)
    from day where round(hours, 2) between 22 and 30 group by all
)
select stay, epoch("at" - origin) / 3600 as time, quantity, value::double as value
from quantity join grid using (stay_id) where value is not null
"""
