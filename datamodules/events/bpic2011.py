"""The cleaning of the BPIC 2011 hospital log (van Dongen 2011), after Moreira et al."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from datamodules.events.log import DAY, Log

CANCERS = ("M11", "M13", "M14", "M16", "106")
NOTES = [
    "Each numbered family of case attributes is collapsed to its last value, and the five "
    "commonest diagnoses are kept. Whatever restates the diagnosis is left out.",
    "Data: B. van Dongen 2011, Real-life event logs - Hospital log, 4TU.ResearchData.",
]


def clean(log: Log, labelled: bool) -> Log:
    families: dict[str, dict[int, str]] = defaultdict(dict)
    for name in log.cases.frame:
        family, number = re.split(r":(?=\d+$)", name) if re.search(r":\d+$", name) else (name, 0)
        families[family][int(number)] = name
    cells = log.cases.frame.astype("str").replace("", None)
    last = {
        family: cells[[members[n] for n in sorted(members)]].ffill(axis=1).iloc[:, -1]
        for family, members in families.items()
    }
    written = {f: log.cases.written[m[min(m)]].split(":")[0] for f, m in families.items()}
    dates = [name for f in ("start_date", "end_date") for name in families.get(f, {}).values()]
    if dates:
        times = pd.DataFrame({name: log.cases.times(name) for name in dates})
        last["years"] = ((times.max(axis=1) - times.min(axis=1)) / (365.25 * DAY)).round(2)
    frame = pd.DataFrame({name: values.to_numpy() for name, values in last.items()}, cells.index)
    cases = replace(
        log.cases, frame=frame, written=log.cases.written | written | {"years": "Years"}
    )
    log = replace(log, cases=cases, notes=log.notes + NOTES)
    if not labelled:
        return log
    kept = np.asarray(cases.categories("diagnosis_code").isin(CANCERS))
    return log.keeping(kept[log.case_of], "cases with another diagnosis")
