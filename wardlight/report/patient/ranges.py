"""How the catalogue's variables are drawn for a clinician. No model reads any of this.

The ranges are usual adult reference intervals, in the catalogue's units, and span both sexes.
Laboratories differ a little, so they guide the eye and decide nothing.
"""

NORMAL = {
    "pao2": (80, 100), "paco2": (35, 45), "sao2": (95, 100), "spo2": (95, 100), "etco2": (35, 45),
    "respiratory_rate": (12, 20), "fio2": (0.21, 0.21),
    "inr": (0.8, 1.2), "ptt": (25, 35), "fibrinogen": (200, 400), "platelets": (150, 400),
    "bilirubin": (0.1, 1.2), "direct_bilirubin": (0, 0.3), "alp": (40, 130), "alt": (7, 55),
    "ast": (8, 48), "albumin": (3.5, 5),
    "map": (70, 100), "sbp": (90, 140), "dbp": (60, 90), "heart_rate": (60, 100), "cvp": (2, 8),
    "lactate": (0.5, 2), "troponin_i": (0, 0.04), "troponin_t": (0, 0.014), "ck_mb": (0, 5),
    "gcs": (15, 15), "gcs_eyes": (4, 4), "gcs_verbal": (5, 5), "gcs_motor": (6, 6),
    "creatinine": (0.6, 1.3), "bun": (7, 20),
    "temperature": (36, 38), "ph": (7.35, 7.45), "bicarbonate": (22, 29), "base_excess": (-2, 2),
    "sodium": (135, 145), "potassium": (3.5, 5), "chloride": (98, 107), "magnesium": (1.7, 2.4),
    "calcium": (8.5, 10.5), "ionized_calcium": (1.12, 1.32), "phosphate": (2.5, 4.5),
    "anion_gap": (8, 16), "glucose": (70, 140), "hematocrit": (36, 50), "hemoglobin": (12, 17),
    "wbc": (4, 11), "mcv": (80, 100), "rdw": (11.5, 14.5), "neutrophils": (40, 75),
    "lymphocytes": (20, 45), "bands": (0, 5), "crp": (0, 10), "ck": (30, 200), "ldh": (120, 250),
}  # fmt: skip

TREATMENTS = (
    "ventilated", "intubated", "norepinephrine", "epinephrine", "vasopressin", "phenylephrine",
    "dopamine", "dobutamine", "milrinone", "propofol",
)  # fmt: skip


def normal(name: str) -> str:
    """In words, or nothing."""
    if name not in NORMAL:
        return ""
    low, high = NORMAL[name]
    return f"normal {low:g}" + f" to {high:g}" * (high != low)
