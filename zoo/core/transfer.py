"""Carrying a trained model over to other data, by the names of features, categories and classes."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from datamodules.core.errors import InputError
from datamodules.core.schema import ELAPSED, Feature, Schema
from datamodules.core.task import GridTask, Task
from datamodules.io.spelling import positions_among
from zoo.core.model import Model
from zoo.multitask import NO_OUTCOME, Multitask


def check_shared(old: Schema, new: Schema) -> None:
    if not {f.name for f in old.features} & {f.name for f in new.features}:
        names = ", ".join(feature.name for feature in old.features[:8])
        raise InputError(f"The data has none of the model's features. Name them {names}, ...")


def merged_schema(old: Schema, fitted: Schema) -> Schema:
    """The old features with their scaling, and then the new ones. The task is the new one."""
    check_shared(old, fitted)
    if isinstance(old.task, GridTask):
        shared = {key: getattr(old.series[0], key) for key in ("typical", "spread")}
        fitted = replace(fitted, series=tuple(replace(f, **shared) for f in fitted.series))
    series = sorted(_merged(old.series, fitted.series, True), key=lambda f: f.name == ELAPSED)
    return Schema(fitted.task, tuple(_merged(old.static, fitted.static, False)), tuple(series))


def _merged(old: Sequence[Feature], new: Sequence[Feature], is_series: bool) -> Iterator[Feature]:
    rest = {feature.name: feature for feature in new}
    for feature in old:
        here = rest.pop(feature.name, None)
        if is_series:
            # The reference stay is measured as this hospital measures.
            feature = replace(
                feature, every=here.every if here else 0, absent=here.absent if here else 1
            )
        elif here:
            feature = replace(feature, absent=max(feature.absent, here.absent))
        if here and feature.categories and here.categories:
            known, shares = feature.categories, defaultdict[str, float](float)
            found = zip(here.categories, positions_among(known, here.categories), strict=True)
            respelt = tuple(name if at < 0 else known[at] for name, at in found)
            for name, share in zip(known + respelt, feature.ranks + here.ranks, strict=True):
                shares[name] += share / 2
            feature = replace(feature, categories=tuple(shares), ranks=tuple(shares.values()))
        yield feature
    yield from rest.values()


def same_classes(old: Task, new: Task) -> bool:
    """Whether a head can be kept whole: 0 and 1 say nothing unless the outcomes are named alike."""
    if {old.target_type, new.target_type} != {"classes"} or old.outcome == NO_OUTCOME:
        return old.target_type == new.target_type and old.is_about(new)
    is_binary = len(old.classes) == len(new.classes) == 2
    return (old.classes[is_binary:] == new.classes[is_binary:]) and (
        old.is_about(new) or not (old.estimates or old.classes[is_binary:] in (("1",), ("yes",)))
    )


@dataclass(frozen=True)
class Start:
    """A model for new data, with what it could take from an old one."""

    model: Model
    note: str
    """What became of the head."""
    has_head: bool
    """Whether it predicts anything yet."""
    same_outcome: bool
    unseen: Tensor
    """[channel] those of features that the old model never saw."""
    others: list[dict[str, Tensor]]
    """The old model's heads for other outcomes, where they fit the new head."""


@torch.no_grad()
def transfer(old: Model, new: Model) -> Start:
    """Copy what the two share into `new`.

    A new input starts with weights of zero, so at first it changes nothing.
    """
    before, after = old.schema.task, new.schema.task
    whole, theirs = same_classes(before, after), old.arrays()
    # Any one score of how ill a patient is makes a better start than noise does.
    is_start = old.outcome.width == new.outcome.width == 1 and before.outcome != NO_OUTCOME
    by_class = min(len(before.classes), len(after.classes)) > 2
    shared = [name for name in after.classes if by_class and name in before.classes]
    for name, (array, inputs) in new.arrays().items():
        if name not in theirs or not array.numel():
            continue
        source, known = theirs[name]
        if name.startswith("outcome.") and not (whole and name.endswith(("slope", "offset"))):
            continue
        if whole or is_start or not re.search(new.head_pattern, name):
            axes = [] if inputs is None or known is None else [(-1, known, inputs)]
            _copy(source, array, axes or list(_grown_axes(old, new, source, array)))
        elif name.startswith("output") and shared:
            for each in shared:
                array[after.classes.index(each)] = source[before.classes.index(each)]
    head = f"A new head is trained for {after.outcome}, since the old one was for {before.outcome}."
    if whole:
        head = f"The head is kept, from {before.outcome} to {after.outcome}."
    elif is_start:
        head = f"The head for {after.outcome} starts from that for {before.outcome}."
    elif shared:
        head = f"The head is kept for the classes {', '.join(shared)}, and is new for the others."
    met = {feature.name for feature in old.schema.features}
    unseen = torch.tensor([feature.name not in met for feature in new.schema.features])
    others = []
    if isinstance(old, Multitask) and new.outcome.width == 1:
        others = [{"output.weight": weights[None]} for weights in old.heads[:, :-2]]
    return Start(new, head, whole or is_start, whole, unseen[new.encoder.owners], others)


@torch.no_grad()
def copy_trunk(teacher: Model, student: Model) -> frozenset[str]:
    """Give another architecture the LSTM, if it has one of that form, and name what was copied."""
    theirs, ours = (
        {k: v for k, v in model.named_parameters() if k.startswith("recurrent.")}
        for model in (teacher, student)
    )
    shapes = [{name: array.shape for name, array in each.items()} for each in (theirs, ours)]
    if shapes[0] != shapes[1] or teacher.encoder.names != student.encoder.names:
        return frozenset()
    for name, array in ours.items():
        array.copy_(theirs[name])
    return frozenset(ours)


def _grown_axes(
    old: Model, new: Model, source: Tensor, array: Tensor
) -> Iterator[tuple[int, list[str], list[str]]]:
    """No old feature is dropped, so only an axis that runs over inputs can differ in size."""
    for axis, sizes in enumerate(zip(source.shape, array.shape, strict=True)):
        if sizes[0] != sizes[1]:
            pairs = zip(old.encoder.axes(), new.encoder.axes(), strict=True)
            names = next((pair for pair in pairs if tuple(map(len, pair)) == sizes), None)
            if names is None:
                raise InputError(
                    f"model={new.name} cannot take new features. Put them in data.drop."
                )
            yield axis, *names


def _copy(source: Tensor, array: Tensor, axes: list[tuple[int, list[str], list[str]]]) -> None:
    for axis, known, wanted in axes:
        position = {name: i for i, name in enumerate(known)}
        source = source.movedim(axis, 0)
        padded = torch.cat([source, source.new_zeros((1, *source.shape[1:]))])
        source = padded[[position.get(name, -1) for name in wanted]].movedim(0, axis)
    array.copy_(source)
