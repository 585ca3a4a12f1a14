"""What a player is, and what leaving it out means, for each kind of data."""

import torch

from datamodules.core.batch import Batch
from explain.players.base import Aspect, Contrast, Target
from explain.players.grid import GridContrast
from explain.players.hourly import HourlyContrast
from explain.players.trace import TraceContrast
from explain.question import Question
from zoo.core.model import Model

CONTRASTS = {
    "icu": HourlyContrast,
    "event_log": TraceContrast,
    "table": Contrast,
    "eeg": GridContrast,
    "images": GridContrast,
}
ASPECTS: tuple[Aspect, ...] = ("value", "measuring")


def pose(model: Model, batch: Batch, question: Question) -> list[Contrast]:
    """The question as a chain of contrasts from each record to the reference.

    Of two classes the event is explained, and of more the predicted one. Call it in `explaining`.
    """
    task = model.schema.task
    classes = torch.ones_like(batch.lengths)
    if len(task.classes) > 2:
        classes = model.final(model.encoder(batch), batch.lengths).logits.argmax(1)
    names = [concept.name for concept in task.concepts]
    target = Target(classes, None if question.concept is None else names.index(question.concept))
    since = None if question.since is None else torch.full_like(batch.lengths, question.since)
    chain = [batch, *model.encoder.baselines(batch, since)]
    links = zip(ASPECTS, chain, chain[1:], strict=False)
    return [CONTRASTS[task.kind](model, target, question, *link) for link in links]
