"""A simulated log with two planted causes of a complication.

One is an activity, a transfusion. The other is an order: every case has surgery and antibiotics
once, and it is harmful only when the surgery comes first.
"""

import numpy as np
import pandas as pd

PLANTED_ACTIVITY = "Transfusion"
PLANTED_ORDER = ("Surgery", "Antibiotics")
ROUTINE = (
    "Blood test", "Ward round", "X-ray", "Ultrasound", "ECG", "Physiotherapy", "Dressing change",
    "Consultation", "Dietitian", "Urine test",
)  # fmt: skip


def simulate(cases: int = 1000, seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    lengths = rng.lognormal(2.4, 0.5, cases).astype(int) + 5
    starts = np.cumsum(lengths) - lengths
    case = np.repeat(np.arange(cases), lengths)
    activity = rng.choice(ROUTINE, len(case)).astype(object)
    transfused, late = rng.random((2, cases)) < 0.22
    for i, start in enumerate(starts):
        extra, *pair = start + rng.choice(lengths[i], 3, replace=False)
        activity[sorted(pair)] = PLANTED_ORDER if late[i] else PLANTED_ORDER[::-1]
        if transfused[i]:
            activity[extra] = PLANTED_ACTIVITY
    hours = np.cumsum(rng.exponential(8, len(case)).round() + 1)
    hours += (rng.integers(24 * 365, size=cases) - hours[starts])[case]
    complication = (transfused | late) != (rng.random(cases) < 0.02)
    return pd.DataFrame(
        {
            "case:concept:name": np.array([f"sim{seed}-{i:05d}" for i in range(cases)])[case],
            "concept:name": activity,
            "time:timestamp": pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h"),
            "ward": rng.choice(["north", "south"], len(case)),
            "cost": rng.lognormal(4, 1, len(case)).round(),
            "case:age": rng.normal(62, 14, cases).round()[case],
            "case:complication": np.where(complication, "yes", "no")[case],
        }
    )
