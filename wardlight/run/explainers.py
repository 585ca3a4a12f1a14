"""Settings -> the callbacks that explain a fold."""

from pathlib import Path

from callbacks import (
    Attributions,
    AutoencoderProbe,
    ConceptRelevance,
    LatentProjection,
    PreferredInputs,
    TableViews,
)
from callbacks.base import Explaining
from explain.methods.base import methods_for
from explain.methods.catalogue import PREFERRED
from explain.question import Question
from explain.views.preferred import ActivationMaximization
from wardlight.config.settings import ExplainerSettings
from zoo.core.model import Model


def explainers(
    names: list[str],
    own: ExplainerSettings,
    model: Model,
    folder: Path | None,
    *,
    is_first: bool,
    seed: int,
    progress: bool,
) -> list[Explaining]:
    """Each fold's model has a space of its own, so views of it are for the first fold alone."""
    every, callbacks = own.every_n_epochs, list[Explaining]()
    if model.concepts:
        callbacks.append(ConceptRelevance(folder, every))
    if PREFERRED in names and is_first:
        method = ActivationMaximization(**own.activation_maximization)
        callbacks.append(PreferredInputs(method, folder, seed))
    if names and (methods := methods_for(model, names, vars(own))):
        callbacks.append(
            Attributions(
                methods,
                folder,
                own.cases,
                every,
                Question(own.hour, own.since, own.concept, own.by_event),
                seed,
                progress,
            )
        )
        if not model.schema.series:
            callbacks.append(TableViews(folder, seed, curves=is_first))
        if is_first and own.probe:
            callbacks.append(AutoencoderProbe(own.layer, folder, seed=seed))
        if is_first and own.latent_cases:
            callbacks.append(LatentProjection(own.layer, folder, own.latent_cases, every, seed))
    return callbacks
