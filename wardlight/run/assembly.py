"""Settings -> a model, and its cohort in the form that it reads."""

from datamodules.core.cohort import Cohort
from datamodules.core.schema import Schema
from datamodules.events.tabular import as_table
from wardlight.config.settings import Settings
from zoo import saving
from zoo.core.model import Model


def for_model(settings: Settings, cohort: Cohort) -> Cohort:
    """A log becomes a table for a model that reads rows."""
    kinds = saving.architecture(settings.model["name"]).kinds
    if cohort.layout.task.kind == "event_log" and "event_log" not in kinds and "table" in kinds:
        return as_table(cohort, settings.data.positions)
    return cohort


def model(settings: Settings, schema: Schema) -> Model:
    encoder = settings.encoder if schema.task.kind == settings.data.kind else None
    return saving.build(schema=schema, encoder=encoder, **settings.model)
