"""Words for scores and verdicts, shared by the terminal, the report and the model card."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from datamodules.core.cohort import Cohort
from datamodules.core.splits import Split
from datamodules.core.task import NO_LABEL
from zoo.core.model import outcome_of

SCORES = {
    "auroc": "AUROC",
    "auprc": "AUPRC",
    "accuracy": "Accuracy",
    "f1": "F1",
    "precision": "Precision (PPV)",
    "recall": "Recall (sensitivity)",
    "specificity": "Specificity",
    "npv": "Negative predictive value",
    "brier": "Brier score",
    "calibration_error": "Calibration error",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
    "mae": "Mean absolute error",
    "rmse": "Root mean squared error",
    "r2": "R²",
    "coverage": "Coverage of the 90% intervals",
    "interval_width": "Mean width of the intervals",
    "c_index": "Harrell's C-index",
    "uno_c_index": "Uno's C-index",
    "time_auroc": "Mean time-dependent AUROC",
    "integrated_brier": "Integrated Brier score",
    "observed_to_expected": "Observed / expected events",
    "utility": "Challenge utility",
    "events_caught": "Events caught",
    "warning_hours": "Mean warning (hours)",
    "detection_delay_seconds": "Mean delay (seconds)",
    "false_alarms_per_patient_day": "False alarms per patient-day",
}
VERDICTS = {
    True: "beats a random ranking",
    False: "did not beat a random ranking",
    None: "too few cases to check",
}


def score_title(name: str) -> str:
    """Also of a score at a time, such as `auroc_by_30`."""
    own, by, time = name.partition("_by_")
    return SCORES[own] + f" by {time}" * bool(by)


def number(value: float | None, digits: int = 3) -> str:
    return "–" if not isinstance(value, int | float) or value != value else f"{value:z.{digits}f}"


def interval(found: Mapping[str, float | None], digits: int = 3) -> str:
    value, low, high = (number(found[key], digits) for key in ("value", "low", "high"))
    return value if low == "–" else f"{value} ({low} to {high})"


def share(value: float) -> str:
    """Only none is shown as 0%, and only all as 100%."""
    if 0 < value < 0.001 or 0.999 < value < 1:
        return "under 0.1%" if value < 0.5 else "over 99.9%"
    return f"{value:.1%}"


def counts(classes: Mapping[str, int]) -> str:
    words = {"0": "no", "1": "yes"} if set(classes) <= {"0", "1"} else {}
    return ", ".join(f"{count:,} “{words.get(name, name)}”" for name, count in classes.items())


def caveats(metrics: Mapping[str, Any]) -> Iterator[str]:
    """What a reader must know before trusting the scores or the concepts."""
    if metrics["cohort"]["simulated"]:
        yield "The patients are simulated: these scores show that the tool works, and nothing else."
    for missing in metrics.get("missing", ()):
        yield f"Missing: {missing}"
    if other := metrics.get("pretrained", {}).get("other_outcome"):
        yield (
            f"The model estimates {other}, and the label is {metrics['outcome']}. So only its "
            "ranking is scored, and its probabilities and flags are not about this outcome."
        )
    bypass = metrics.get("concepts", {}).get("bypass", {})
    if bypass.get("carried_by_attention"):
        yield (
            f"The prediction is carried by attention: with constant concepts it keeps "
            f"{bypass['kept_by_constant_concepts']:.0%} of its AUROC above 0.5, so the SOFA "
            "forecasts explain little of it."
        )


def in_words(cohorts: Sequence[Cohort]) -> str:
    """The outcomes of all their cases."""
    strata = sum((Counter(cohort.class_counts()) for cohort in cohorts), Counter[str]())
    task, numbers = (
        cohorts[0].layout.task,
        [c.values[c.labels != NO_LABEL] for c in cohorts if c.values is not None],
    )
    values = np.concatenate(numbers) if numbers else None
    return outcome_of(task).overall({name: strata[name] for name in task.classes}, values)


def split_notes(split: Split) -> list[str]:
    notes = [f"The split leaves out {count:,} {cause}." for cause, count in split.left_out.items()]
    joined = f"{split.joined:,} patients are so like others that each is kept with their twin."
    return notes + [joined] * bool(split.joined)
