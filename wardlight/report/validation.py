"""How a model was validated: as a word to filter by, and in sentences."""

from typing import Any

import numpy as np

from datamodules.core.cohort import Cohort
from datamodules.core.splits import PARTS
from wardlight.config.settings import Settings

DESIGNS = {
    "random": "Internal validation on a random split by patient, stratified by outcome.",
    "folds": (
        "Internal validation by {folds}-fold cross-validation, split by patient and stratified by "
        "outcome."
    ),
    "date": "Temporal validation: the latest patients were held out for testing.",
    "site": "Validation by site: whole sites, drawn at random, were held out for testing.",
    "site-folds": (
        "Internal-external cross-validation: each of {folds} folds held out whole sites for "
        "testing."
    ),
    "given": "Held-out validation on the split that came with the data.",
    "test-file": "Held-out validation on a separate data set, from which nothing was learned.",
    "external": "External validation of the model {origin}, which was not trained on these data.",
}
REFIT = "The scores pool the folds' test predictions, and the saved model is a refit on everyone."
RECALIBRATED = "It was recalibrated on patients who were not tested."
FINE_TUNED = "The model was fine-tuned from {origin}."


def design(settings: Settings, cohort: Cohort) -> str:
    """A key of `DESIGNS`. `cohort` is the one that was trained on."""
    if settings.is_external:
        return "external"
    if settings.data.test_path:
        return "test-file"
    if cohort.sets is None:
        return "folds" if settings.folds > 1 else "random"
    if cohort.sets.dtype.kind == "f":
        return "date"
    if np.isin(cohort.sets, list(PARTS)).all():
        return "given"
    return "site-folds" if settings.folds > 1 else "site"


def describe(settings: Settings, cohort: Cohort, origin: str | None) -> dict[str, Any]:
    """`origin` is the title of the pretrained model, if there is one."""
    sentences = [DESIGNS[own := design(settings, cohort)]]
    if settings.folds > 1:
        sentences.append(REFIT)
    if settings.is_external and settings.finetune.recalibrate:
        sentences.append(RECALIBRATED)
    if origin and not settings.is_external:
        sentences.append(FINE_TUNED)
    text = " ".join(sentences).format(folds=settings.folds, origin=origin)
    return {"design": own, "pretrained": origin, "text": text}
