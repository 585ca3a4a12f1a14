"""The one catalogue of clinical variables that every ICU source maps to.

A plausible range rejects recording errors, not extreme patients: values outside it are dropped
and counted.
"""

from math import inf
from typing import NamedTuple

ORGANS = {
    "respiration": "Respiration",
    "coagulation": "Coagulation",
    "liver": "Liver",
    "cardiovascular": "Cardiovascular",
    "cns": "Nervous system",
    "renal": "Kidneys",
}


class Variable(NamedTuple):
    label: str
    unit: str = ""
    low: float = -inf
    high: float = inf
    organ: str | None = None
    summed: bool = False
    """An hour holds the sum of its measurements, not their mean."""


HOURLY = {
    "pao2": Variable("PaO2", "mmHg", 20, 800, "respiration"),
    "fio2": Variable("FiO2", "", 0.2, 1, "respiration"),
    "paco2": Variable("PaCO2", "mmHg", 8, 250, "respiration"),
    "sao2": Variable("Arterial oxygen saturation", "%", 20, 100, "respiration"),
    "respiratory_rate": Variable("Respiratory rate", "/min", 1, 100, "respiration"),
    "ventilated": Variable("Mechanical ventilation", "", 0, 1, "respiration"),
    "platelets": Variable("Platelets", "×10⁹/L", 1, 2500, "coagulation"),
    "bilirubin": Variable("Bilirubin", "mg/dL", 0.05, 90, "liver"),
    "alp": Variable("Alkaline phosphatase", "U/L", 1, 6000, "liver"),
    "alt": Variable("ALT", "U/L", 1, 30000, "liver"),
    "ast": Variable("AST", "U/L", 1, 40000, "liver"),
    "albumin": Variable("Albumin", "g/dL", 0.5, 7, "liver"),
    "map": Variable("Mean arterial pressure", "mmHg", 10, 250, "cardiovascular"),
    "sbp": Variable("Systolic pressure", "mmHg", 20, 300, "cardiovascular"),
    "dbp": Variable("Diastolic pressure", "mmHg", 5, 220, "cardiovascular"),
    "heart_rate": Variable("Heart rate", "/min", 10, 300, "cardiovascular"),
    "lactate": Variable("Lactate", "mmol/L", 0.1, 40, "cardiovascular"),
    "troponin_i": Variable("Troponin I", "µg/L", 0, 500, "cardiovascular"),
    "troponin_t": Variable("Troponin T", "µg/L", 0, 100, "cardiovascular"),
    "norepinephrine": Variable("Norepinephrine", "µg/kg/min", 0, 5, "cardiovascular"),
    "epinephrine": Variable("Epinephrine", "µg/kg/min", 0, 5, "cardiovascular"),
    "dopamine": Variable("Dopamine", "µg/kg/min", 0, 60, "cardiovascular"),
    "dobutamine": Variable("Dobutamine", "µg/kg/min", 0, 60, "cardiovascular"),
    "gcs": Variable("Glasgow Coma Scale", "", 3, 15, "cns"),
    "creatinine": Variable("Creatinine", "mg/dL", 0.05, 30, "renal"),
    "bun": Variable("Urea nitrogen", "mg/dL", 1, 300, "renal"),
    "urine": Variable("Urine output", "mL", 0, 5000, "renal", summed=True),
    "temperature": Variable("Temperature", "°C", 25, 45),
    "ph": Variable("pH", "", 6.5, 8),
    "bicarbonate": Variable("Bicarbonate", "mmol/L", 2, 65),
    "sodium": Variable("Sodium", "mmol/L", 90, 200),
    "potassium": Variable("Potassium", "mmol/L", 1, 12),
    "magnesium": Variable("Magnesium", "mg/dL", 0.2, 12),
    "glucose": Variable("Glucose", "mg/dL", 10, 2000),
    "hematocrit": Variable("Haematocrit", "%", 5, 75),
    "wbc": Variable("White cells", "×10⁹/L", 0.05, 600),
    "cholesterol": Variable("Cholesterol", "mg/dL", 20, 1500),
    "weight": Variable("Weight", "kg", 20, 400),
}

STATIC = {
    "age": Variable("Age", "years", 0, 120),
    "sex": Variable("Sex"),
    "height": Variable("Height", "cm", 100, 250),
    "icu_type": Variable("ICU type"),
}
