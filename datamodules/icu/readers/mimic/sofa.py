"""The quantities that SOFA is scored from, under mimic-code's conventions.

They use the time of charting and may look ahead, so they are targets and never inputs. Thresholds
and windows are `datamodules.icu.sofa`'s.
"""

from datamodules.icu.catalogue import GCS_PARTS
from datamodules.icu.mapping import Mapping
from datamodules.icu.readers.database import literal
from datamodules.icu.readers.mimic.edition import Edition
from datamodules.icu.readers.mimic.items import listed

IRRIGATED_URINE, IRRIGANT, SPECIMEN_TYPE, OXYGEN_DEVICE = 227489, 227488, 52033, 226732
OXYGEN_FLOWS = (223834, 227582, 227287)
ITEMS = (IRRIGATED_URINE, IRRIGANT, SPECIMEN_TYPE, OXYGEN_DEVICE, *OXYGEN_FLOWS)
"""Needed here, besides those of the inputs."""
INTUBATED = "('No Response-ETT', '1.0 ET/Trach')"
DRUGS = ("norepinephrine", "epinephrine", "dopamine", "dobutamine")

# In falling priority: each kind of support, with its devices and its ventilator modes. The
# invasive ones are the mapping's.
KINDS = {
    "tracheostomy": ("Tracheostomy tube", "Trach mask"),
    "invasive": (),
    "non-invasive": ("Bipap mask", "CPAP mask", "DuoPaP", "NIV", "NIV-ST"),
    "high flow": ("High flow nasal cannula",),
    "oxygen": (
        "Non-rebreather", "Face tent", "Aerosol-cool", "Venti mask", "Medium conc mask",
        "Ultrasonic neb", "Vapomist", "Oxymizer", "High flow neb", "Nasal cannula",
        "Hi Flow Neb",
    ),
    "none": ("None",),
}  # fmt: skip


def shard_tables(mapping: Mapping) -> str:
    """SQL for what inputs and labels share with SOFA."""
    modes = {
        text
        for target in mapping.variables.values()
        for text, invasive in (target.values or {}).items()
        if target.name == "ventilated" and invasive
    }
    kinds = ", ".join(
        f"({literal(text.lower())}, {literal(kind)}, {rank})"
        for rank, (kind, texts) in enumerate((KINDS | {"invasive": sorted(modes)}).items())
        for text in texts
    )
    return f"""
create or replace table charted_support as
select stay_id, "at", known, item, text, status, rank
from (from chart where item in {listed(mapping, "ventilated")})
left join (values {kinds}) as kind(name, status, rank) on lower(text) = name;
-- As an input: the highest support among the entries stored together.
create or replace view support as
select stay_id, known, arg_min(status, rank) as status from charted_support
where status is not null group by all;
create or replace view voided as
select stay_id, "at", sum(if(item = {IRRIGANT} and value > 0, -value, value)) as volume
from outputs where item in {listed(mapping, "urine")} or item in ({IRRIGATED_URINE}, {IRRIGANT})
group by all
"""


def quantities(mapping: Mapping, edition: Edition) -> str:
    """SQL for a shard's. The edition's own read `pressure`, `dose`, `voided` and `laboratory`."""
    own, nudge = edition.own_quantities, 0 if edition.conventions.lead_hours else 1e-6
    eyes, verbal, motor = (listed(mapping, name) for name in GCS_PARTS)
    drug = " ".join(f"when item in {listed(mapping, name)} then '{name}'" for name in DRUGS)
    return f"""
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
    from chart join stays using (stay_id) where item in {listed(mapping, "fio2")}
    group by all having fio2 is not null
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
    select stay_id, "at", max(value) filter (item in {eyes}) as eyes,
           max(value) filter (item in {motor}) as motor,
           max(if(text in {INTUBATED}, 0, value)) filter (item in {verbal}) as verbal
    from chart where item in {listed(mapping, *GCS_PARTS)} group by all
),
with_previous as (
    select *, if("at" - lag("at") over w < interval 6 hour, lag(assessment) over w, null) as before
    from assessment window w as (partition by stay_id order by "at")
),
pressure as (from chart where item in {listed(mapping, "map")} and value > 0 and value < 300),
dose as (
    select *, case {drug} end as quantity
    from infusions where quantity is not null
),
laboratory as (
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
),
quantity as (
    ({own})
    union all
    -- An infusion counts for each hour at whose end it runs.
    select stay_id, origin + to_hours(unnest(generate_series(
               floor(epoch("at" - origin) / 3600)::int + 1, floor(epoch(until - origin) / 3600)::int
           ))), quantity, value
    from dose join grid using (stay_id) where not charted
    union all
    select stay_id, "at", 'gcs', case
        when coalesce(verbal, before.verbal) = 0 then 15
        when before.verbal = 0 then coalesce(eyes, 4) + verbal + coalesce(motor, 6)
        else coalesce(eyes, before.eyes, 4) + coalesce(verbal, before.verbal, 5)
             + coalesce(motor, before.motor, 6) end
    from with_previous
)
-- Where no hour before the first is scored, that one takes the moment of admission.
select stay, epoch("at" - origin) / 3600 + if("at" = origin, {nudge}, 0) as time, quantity,
       value::double as value
from quantity join grid using (stay_id) where value is not null
"""
