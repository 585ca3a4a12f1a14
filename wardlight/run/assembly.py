"""Settings -> a model, and its cohort in the form that it reads."""

from datamodules.core.cohort import Cohort
from datamodules.core.schema import Schema
from datamodules.events.tabular import as_table
from wardlight.config.settings import Settings
from zoo import saving
from zoo.core.estimator import Estimator
from zoo.core.model import Model


def is_estimator(settings: Settings) -> bool:
    """Whether the model is fitted on rows in one go, and is no network."""
    code = settings.code or saving.architecture(settings.model["name"])
    return issubclass(code, Estimator) or hasattr(code, "get_params")


def cross_validated_below(settings: Settings) -> int:
    code = settings.code or saving.architecture(settings.model["name"])
    return (code if issubclass(code, Estimator) else Estimator).cross_validated_below


def for_model(settings: Settings, cohort: Cohort) -> Cohort:
    """A log becomes a table for a model that reads rows."""
    if settings.data.kind == "event_log" and is_estimator(settings):
        return as_table(cohort, settings.data.positions)
    return cohort


def model(settings: Settings, schema: Schema) -> Model:
    own = dict(settings.model)
    name = own.pop("name")
    encoder = settings.encoder if schema.task.kind == settings.data.kind else None
    return saving.build(settings.code or name, schema, encoder=encoder, **own)
