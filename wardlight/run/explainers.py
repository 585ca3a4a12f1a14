"""Settings -> the callbacks that explain a fold."""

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
from wardlight.config.settings import Settings
from wardlight.run.folder import Run
from zoo.core.model import Model


def explainers(settings: Settings, model: Model, number: int, run: Run | None) -> list[Explaining]:
    """For fold `number`. Without a `run` they write nothing, and serve to check the settings."""
    folder = None if run is None else run.fold(number)
    own = settings.explainer
    every, callbacks = own.every_n_epochs, list[Explaining]()
    if model.forecasts_concepts:
        callbacks.append(ConceptRelevance(folder, every))
    if PREFERRED in settings.explain and number == 0:
        method = ActivationMaximization(**own.activation_maximization)
        callbacks.append(PreferredInputs(method, folder, settings.seed))
    if settings.explain and (methods := methods_for(model, settings.explain, vars(own))):
        callbacks.append(
            Attributions(
                methods,
                folder,
                -(-own.cases // settings.folds),
                every,
                Question(own.hour, own.since, own.concept, own.by_event),
                settings.seed,
                settings.trainer["enable_progress_bar"],
            )
        )
        if model.schema.task.kind == "table":
            callbacks.append(TableViews(folder, settings.seed, curves=number == 0))
        # Each fold's model has a space of its own, so one fold is shown.
        if number == 0 and own.probe:
            callbacks.append(AutoencoderProbe(own.layer, folder, seed=settings.seed))
        if number == 0 and own.latent_cases:
            callbacks.append(
                LatentProjection(own.layer, folder, own.latent_cases, every, settings.seed)
            )
    for callback in callbacks:
        callback.on_failure = None if run is None else run.note_missing
    return callbacks
