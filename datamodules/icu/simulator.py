"""A simulated ICU in which the cause of each death is known.

Each organ has a hidden severity, on the scale of its SOFA score, that drives its measurements.
Many patients have organs that are abnormal from the start, stay so, and are harmless. Some organs
worsen for a while and recover. A death follows from one organ that keeps worsening.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from datamodules.icu.catalogue import HOURLY, ORGANS

DEATH_SHARE = 0.25
CHRONIC_SHARE = 0.3
EPISODE_SHARE = 0.15
LONGEST_HOURS = 96


class Assay(NamedTuple):
    values: tuple[float, ...]
    """The expected value at severity 0, 1, 2, 3 and 4."""
    noise: float
    every: float
    """Mean hours between measurements."""


ASSAYS = {
    "pao2": Assay((105, 105, 100, 85, 65), 0.05, 5),
    "fio2": Assay((0.21, 0.3, 0.4, 0.57, 0.9), 0.02, 2),
    "respiratory_rate": Assay((15, 18, 22, 26, 31), 0.12, 2),
    "platelets": Assay((240, 125, 75, 35, 13), 0.07, 6),
    "bilirubin": Assay((0.6, 1.5, 3.6, 8.5, 16), 0.07, 6),
    "alt": Assay((25, 50, 120, 300, 800), 0.3, 14),
    "map": Assay((86, 70, 66, 63, 57), 0.05, 1.2),
    "heart_rate": Assay((78, 88, 98, 108, 122), 0.1, 1.2),
    "dopamine": Assay((0, 0, 3, 9, 19), 0.05, 2),
    "lactate": Assay((1.1, 1.6, 2.4, 3.8, 6.5), 0.2, 9),
    "gcs": Assay((15.3, 13.6, 11, 7.5, 4), 0.025, 3),
    "creatinine": Assay((0.8, 1.5, 2.7, 4.2, 6), 0.06, 6),
    "urine": Assay((150, 120, 90, 60, 35), 0.3, 2),
    "temperature": Assay((37,) * 5, 0.012, 4),
    "sodium": Assay((139,) * 5, 0.02, 12),
    "glucose": Assay((125,) * 5, 0.2, 8),
}


class Simulation(NamedTuple):
    measurements: pd.DataFrame
    stays: pd.DataFrame
    planted: pd.Series
    """The failing organ of each stay that ends in death. No model is given it."""


def simulate(stays: int = 2000, seed: int = 0) -> Simulation:
    """Tables in the form that `experiment=icu` reads."""
    rng = np.random.default_rng(seed)
    ids = np.array([f"sim{seed}-{number:05d}" for number in range(stays)])
    dies = rng.random(stays) < DEATH_SHARE
    end = rng.uniform(36, LONGEST_HOURS, stays).round(2)
    planted = rng.integers(len(ORGANS), size=stays)
    failing = dies[:, None] & (planted[:, None] == np.arange(len(ORGANS)))

    shape = (stays, len(ORGANS))
    chronic = (rng.random(shape) < CHRONIC_SHARE) & ~failing
    level = np.where(chronic, rng.uniform(2.3, 4.3, shape), rng.uniform(0, 0.4, shape))
    episode = (rng.random(shape) < EPISODE_SHARE) & ~chronic & ~failing
    rise = np.where(failing, rng.uniform(2.5, 3.8, shape), episode * rng.uniform(0.5, 1.8, shape))
    peak = np.where(failing, end[:, None], rng.uniform(20, LONGEST_HOURS, shape))
    width = np.minimum(rng.uniform(24, 48, shape), peak - 4)

    def severity(stay: np.ndarray, organ: str | None, time: np.ndarray) -> np.ndarray:
        if organ is None:
            return np.zeros(len(stay))
        at = stay, list(ORGANS).index(organ)
        return level[at] + rise[at] * np.clip(1 - np.abs(time - peak[at]) / width[at], 0, 1)

    tables = []
    for name, assay in ASSAYS.items():
        # An admission work-up, then irregular repeats; a few stays never have the test.
        counts = (1 + rng.poisson(end / assay.every)) * (rng.random(stays) > 0.02)
        stay = np.repeat(np.arange(stays), counts)
        first = np.diff(stay, prepend=-1) > 0
        time = (rng.random(len(stay)) * np.where(first, 2, end[stay])).round(2)
        variable = HOURLY[name]
        state = severity(stay, variable.organ, time)
        value = np.interp(state, range(5), assay.values) * rng.lognormal(0, assay.noise, len(stay))
        if name == "dopamine":
            value[state < 1.5] = 0
        value = value.clip(variable.low, variable.high).round(0 if name == "gcs" else 2)
        rows = pd.DataFrame({"stay": ids[stay], "time": time, "variable": name, "value": value})
        tables.append(rows)
        if name == "fio2":
            tables.append(rows.assign(variable="ventilated", value=(state > 2.2).astype(float)))

    # Some of the dying leave the ICU shortly before death, which is still a death in hospital.
    on_ward = rng.random(stays) < 0.1
    described = {
        "stay": ids,
        "age": rng.normal(64, 15, stays).clip(18, 95).round(),
        "sex": rng.choice(["female", "male"], stays),
        "discharge_time": end,
        "death_time": np.where(dies, end + on_ward * rng.uniform(1, 4, stays), np.nan).round(2),
    }
    measurements = pd.concat(tables, ignore_index=True)
    measurements["unit"] = measurements["variable"].map({n: v.unit for n, v in HOURLY.items()})
    return Simulation(
        measurements,
        pd.DataFrame(described),
        pd.Series(np.array(list(ORGANS))[planted[dies]], ids[dies], name="organ"),
    )
