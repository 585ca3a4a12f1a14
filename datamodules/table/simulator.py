"""A simulated table in which death follows from creatinine, age and smoking, and nothing else."""

import numpy as np
import pandas as pd


def simulate(rows: int = 1000, seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "patient_id": [f"sim{seed}-{number:05d}" for number in range(rows)],
            "age": rng.normal(64, 13, rows).round(),
            "creatinine": rng.lognormal(0.1, 0.45, rows).round(2),
            "sodium": rng.normal(138, 4, rows).round(),
            "albumin": rng.normal(3.6, 0.5, rows).round(1),
            "smoker": rng.choice(["never", "former", "current"], rows),
            "ward": rng.choice(["north", "south"], rows),
        }
    )
    log_odds = 3 * (table["creatinine"] > 1.5) + (table["age"] - 64) / 20 - 2.6
    log_odds += table["smoker"] == "current"
    table["albumin"] = table["albumin"].mask(rng.random(rows) < 0.2)
    return table.assign(died=(rng.logistic(size=rows) < log_odds).astype(int))
