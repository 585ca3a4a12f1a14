"""For each kind of data: its players, its words and its pictures."""

from collections.abc import Iterator
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from datamodules.core.batch import Batch
from explain.forward import ForwardFunc
from explain.players.base import Aspect, Players
from explain.players.grid import GridPlayers
from explain.players.hourly import HourlyPlayers
from explain.players.sequence import SequencePlayers
from explain.players.trace import TracePlayers
from explain.question import Question
from explain.results import Explanations
from explain.wording.base import Wording
from explain.wording.grid import GridWording
from explain.wording.hourly import HourlyWording
from explain.wording.sequence import SequenceWording
from explain.wording.trace import TraceWording
from zoo.core.model import Model

if TYPE_CHECKING:
    from explain.figures.style import Panel


class Kind(NamedTuple):
    players: type[Players]
    wording: type[Wording]
    figures: str
    """A module of `explain.figures`, named so that Matplotlib loads only to draw."""


KINDS = {
    "table": Kind(Players, Wording, "table"),
    "icu": Kind(HourlyPlayers, HourlyWording, "hourly"),
    "event_log": Kind(TracePlayers, TraceWording, "trace"),
    "sequence": Kind(SequencePlayers, SequenceWording, "hourly"),
    "eeg": Kind(GridPlayers, GridWording, "grid"),
    "images": Kind(GridPlayers, GridWording, "grid"),
}
ASPECTS: tuple[Aspect, ...] = ("value", "measuring")


def pose(model: Model, batch: Batch, question: Question) -> list[Players]:
    """The question as steps from each record to the reference. Call it in `explaining`."""
    logits = batch.static.new_zeros((len(batch), 1))
    if model.outcome.width > 1:
        logits = model.forward_last(model.encoder(batch), batch.lengths).logits
    concept = {c.name: k for k, c in enumerate(model.concepts)}.get(question.concept or "")
    forward = ForwardFunc(model, model.outcome.explained(logits), concept)
    since = None if question.since is None else torch.full_like(batch.lengths, question.since)
    chain = [batch, *model.encoder.baselines(batch, since)]
    links = zip(ASPECTS, chain, chain[1:], strict=False)
    return [KINDS[model.task.kind].players(forward, question, *link) for link in links]


def wording_of(players: Players) -> Wording:
    return KINDS[players.model.task.kind].wording(players)


def figures_of(model: Model) -> Any:
    return resolve_name(f"explain.figures.{KINDS[model.task.kind].figures}")


def case_panels(model: Model, result: Explanations, case: str) -> Iterator[Panel]:
    """(name, a function that draws it) for each picture of one case's attributions."""
    for method in result.summary():
        yield from figures_of(model).panels(model, result, case, method)
