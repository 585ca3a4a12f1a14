"""The one catalogue of clinical variables that every ICU source maps to.

A plausible range rejects recording errors, not extreme patients: values outside it are dropped
and counted.
"""

from math import inf
from typing import NamedTuple

import numpy as np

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

    def admits(self, values: np.ndarray) -> np.ndarray:
        """Which values are plausible, or missing."""
        return ~((values < self.low) | (values > self.high))


HOURLY = {
    "pao2": Variable("PaO2", "mmHg", 20, 800, "respiration"),
    "fio2": Variable("FiO2", "", 0.2, 1, "respiration"),
    "paco2": Variable("PaCO2", "mmHg", 8, 250, "respiration"),
    "sao2": Variable("Arterial oxygen saturation", "%", 20, 100, "respiration"),
    "respiratory_rate": Variable("Respiratory rate", "/min", 1, 100, "respiration"),
    "ventilated": Variable("Mechanical ventilation", "", 0, 1, "respiration"),
    "spo2": Variable("Pulse oximetry", "%", 20, 100, "respiration"),
    "etco2": Variable("End-tidal CO2", "mmHg", 3, 150, "respiration"),
    "intubated": Variable("Intubation", "", 0, 1, "respiration"),
    "oxygen_flow": Variable("Oxygen flow", "L/min", 0, 100, "respiration"),
    "peep": Variable("PEEP", "cmH2O", 0, 50, "respiration"),
    "peak_pressure": Variable("Peak inspiratory pressure", "cmH2O", 0, 100, "respiration"),
    "plateau_pressure": Variable("Plateau pressure", "cmH2O", 0, 100, "respiration"),
    "tidal_volume": Variable("Tidal volume", "mL", 20, 3000, "respiration"),
    "minute_volume": Variable("Minute volume", "L/min", 0.1, 60, "respiration"),
    "inr": Variable("INR", "", 0.5, 30, "coagulation"),
    "ptt": Variable("Partial thromboplastin time", "s", 10, 250, "coagulation"),
    "fibrinogen": Variable("Fibrinogen", "mg/dL", 20, 2000, "coagulation"),
    "platelets": Variable("Platelets", "×10⁹/L", 1, 2500, "coagulation"),
    "bilirubin": Variable("Bilirubin", "mg/dL", 0.05, 90, "liver"),
    "direct_bilirubin": Variable("Direct bilirubin", "mg/dL", 0, 70, "liver"),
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
    "vasopressin": Variable("Vasopressin", "units/h", 0, 12, "cardiovascular"),
    "phenylephrine": Variable("Phenylephrine", "µg/kg/min", 0, 20, "cardiovascular"),
    "milrinone": Variable("Milrinone", "µg/kg/min", 0, 3, "cardiovascular"),
    "cvp": Variable("Central venous pressure", "mmHg", -5, 50, "cardiovascular"),
    "ck_mb": Variable("Creatine kinase MB", "µg/L", 0, 2000, "cardiovascular"),
    "gcs_eyes": Variable("GCS eye opening", "", 1, 4, "cns"),
    "gcs_verbal": Variable("GCS verbal response", "", 1, 5, "cns"),
    "gcs_motor": Variable("GCS motor response", "", 1, 6, "cns"),
    "propofol": Variable("Propofol", "µg/kg/min", 0, 300, "cns"),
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
    "hemoglobin": Variable("Haemoglobin", "g/dL", 1.5, 25),
    "mcv": Variable("Mean cell volume", "fL", 40, 160),
    "rdw": Variable("Red cell distribution width", "%", 8, 40),
    "neutrophils": Variable("Neutrophils", "%", 0, 100),
    "lymphocytes": Variable("Lymphocytes", "%", 0, 100),
    "bands": Variable("Band neutrophils", "%", 0, 100),
    "crp": Variable("C-reactive protein", "mg/L", 0, 1000),
    "chloride": Variable("Chloride", "mmol/L", 50, 170),
    "calcium": Variable("Calcium", "mg/dL", 3.5, 22),
    "ionized_calcium": Variable("Ionised calcium", "mmol/L", 0.3, 3),
    "phosphate": Variable("Phosphate", "mg/dL", 0.1, 25),
    "anion_gap": Variable("Anion gap", "mmol/L", -5, 60),
    "base_excess": Variable("Base excess", "mmol/L", -40, 40),
    "ck": Variable("Creatine kinase", "U/L", 1, 500000),
    "ldh": Variable("Lactate dehydrogenase", "U/L", 10, 50000),
    "icu_hours": Variable("Time in the ICU", "h", 0),
    "weight": Variable("Weight", "kg", 20, 400),
}

STATIC = {
    "age": Variable("Age", "years", 0, 120),
    "sex": Variable("Sex"),
    "height": Variable("Height", "cm", 100, 250),
    "admission_weight": Variable("Weight on admission", "kg", 20, 400),
    "icu_type": Variable("ICU type"),
    "race": Variable("Race"),
    "admission_type": Variable("Admission type"),
    "admission_location": Variable("Admitted from"),
    "hours_before_icu": Variable("Time in hospital before the ICU", "h"),
}
EVENTS = ("antibiotic_start", "culture_taken", "continuous_dialysis")
"""What only labels read, and no model. An entry is such an event unless its value is 0."""
GCS_PARTS = ("gcs_eyes", "gcs_verbal", "gcs_motor")
