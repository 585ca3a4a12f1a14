"""What a user asks to have explained."""

from dataclasses import dataclass

from datamodules.core.errors import InputError, suggest
from datamodules.core.task import HourlyTask
from zoo.core.model import Model


@dataclass(frozen=True)
class Question:
    """By default: each case's estimate, at the hour that stands for it if it has hours."""

    hour: int | None = None
    """Explain this hour, from the past alone."""
    since: int | None = None
    """Explain the change in the estimate since this earlier hour."""
    concept: str | None = None
    """Explain this organ's forecast, not the risk."""
    by_event: bool = False
    """In a trace, make each event a player, not each activity."""

    def check(self, model: Model) -> None:
        if not isinstance(model.task, HourlyTask) and (self.hour, self.since) != (None, None):
            raise InputError("Only ICU models predict by the hour. Leave out hour and since.")
        if min(self.hour or 0, self.since or 0) < 0:
            raise InputError("Hours count from 0. Give no negative hour or since.")
        if self.hour is not None and self.since is not None and self.since >= self.hour:
            raise InputError(f"since ({self.since}) must come before hour ({self.hour}).")
        if self.by_event and not model.encoder.of_events:
            raise InputError("by_event needs a network on an event log. Leave it out.")
        if self.concept is not None:
            names = [c.name for c in model.task.concepts if c.assessable]
            if not model.forecasts:
                raise InputError(
                    f"model={model.name} has no concepts to forecast. Use model=sofa_concept."
                )
            if self.concept not in names:
                hint = suggest(self.concept, names)
                raise InputError(f"The model cannot assess '{self.concept}'. {hint}")
