"""A user's own module and DataLoader -> the model and the cohort that the callbacks work on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor
from torch.utils.data import DataLoader

from datamodules.core.cohort import Cohort
from datamodules.core.collate import Collator
from datamodules.core.errors import InputError
from datamodules.core.fitting import fit_feature
from datamodules.core.schema import Feature, Schema
from datamodules.core.task import HALVES, Distribution, SequenceTask, Task
from zoo.classifier import from_all_ranks
from zoo.core.plain import Form, Plain

MOST_CASES = 20_000
"""Of a loader, evenly spaced. They are held in memory, and the explained ones chosen from them."""
FORMS = "(x, y) or (x, lengths, y), with x as [case, feature] or [case, step, feature]"


class Case(NamedTuple):
    x: np.ndarray
    """[feature], or [step, feature] with its padding."""
    length: int | None
    y: np.ndarray


@dataclass(frozen=True)
class Loader:
    """What the callbacks cannot tell from a user's batches. Each is a keyword of theirs."""

    features: Sequence[str] | None = None
    classes: Sequence[str] | None = None
    ids: Sequence[Any] | None = None
    """Of the data set's cases. By default, their positions in it."""
    patients: Sequence[Any] | None = None
    """Of those cases, for the privacy rule. By default each case is one."""
    baselines: Any = None
    """[..., feature] cases whose medians are the reference. By default, the loader's own."""
    unpack: Callable[[Any], Sequence[Tensor]] = lambda batch: batch
    forward: Callable[..., Tensor] = lambda module, *inputs: module(*inputs)
    public: bool = False

    def adapt(self, module: LightningModule, loaders: Any) -> tuple[Plain, Collator]:
        """Every rank comes to the same cohort. Call it with the module in evaluation mode."""
        if isinstance(loaders, list | tuple | dict):
            if len(loaders) != 1:
                raise InputError(
                    "The callbacks explain one loader. Test each in a call of its own."
                )
            (loaders,) = loaders.values() if isinstance(loaders, dict) else loaders
        shares = from_all_ranks(dict(self._cases(module, loaders)))
        # The default sampler repeats cases to even out the ranks. By position, each counts once.
        found = dict(sorted({at: case for share in shares for at, case in share.items()}.items()))
        cases, form = list(found.values()), _form(list(found.values()))
        steps = [np.atleast_2d(case.x)[: case.length].astype(np.float32) for case in cases]
        first = torch.tensor(steps[0], device=module.device)[None]
        length = torch.tensor([len(steps[0])], device=module.device)
        width = form.call(lambda *inputs: self.forward(module, *inputs), first, length).shape[1]
        cohort = self._cohort(list(found), steps, form, *self._labels(cases, form, width))
        model = Plain(schema := self._fitted(cohort), module, form, self.forward)
        collator = Collator(cohort, schema)
        extremes = collator[[int(cohort.lengths.argmax()), int(cohort.lengths.argmin())]]
        model.try_out(model.encoder(extremes := extremes.to(model.device)), extremes.lengths)
        return model, collator

    def _cases(self, module: LightningModule, loader: Any) -> Iterator[tuple[int, Case]]:
        """Each case with its position in the data set, or else in the order of the batches."""
        if getattr(loader, "batch_sampler", None) is None or not hasattr(loader.dataset, "__len__"):
            trainer = module.trainer
            positions = range(trainer.global_rank, MOST_CASES, trainer.world_size)
            cases = (case for batch in loader for case in self._split(module, batch))
            yield from zip(positions, cases, strict=False)
            return
        own = sorted({int(at) for group in loader.batch_sampler for at in group})
        own = own[:: 1 + len(own) * module.trainer.world_size // (MOST_CASES + 1)]
        # One at a time, because a collate function may sort the cases of a batch.
        singly = DataLoader(loader.dataset, sampler=own, collate_fn=loader.collate_fn)
        for at, batch in zip(own, singly, strict=True):
            yield at, next(self._split(module, batch))

    def _split(self, module: LightningModule, batch: Any) -> Iterator[Case]:
        batch = module.on_before_batch_transfer(batch, 0)
        batch = module.transfer_batch_to_device(batch, module.device, 0)
        parts = self.unpack(module.on_after_batch_transfer(batch, 0))
        is_known = isinstance(parts, list | tuple) and len(parts) in (2, 3)
        if not (is_known and all(isinstance(p, Tensor) for p in parts) and parts[0].ndim in (2, 3)):
            raise InputError(f"The callbacks take batches {FORMS}. Pass unpack= to make them so.")
        if not parts[0].is_floating_point():
            raise InputError(
                f"x holds {parts[0].dtype}, and codes have no median or gradient. Give their "
                "embeddings through unpack= and forward=, or use experiment=event_log."
            )
        x, *lengths, y = (part.numpy(force=True) for part in parts)
        if lengths and (x.ndim != 3 or lengths[0].shape != (len(x),) or lengths[0].min() < 1):
            raise InputError(f"The callbacks take batches {FORMS}, and one length for each case.")
        for i in range(len(x)):
            yield Case(x[i], int(lengths[0][i]) if lengths else None, y[i])

    def _labels(self, cases: list[Case], form: Form, width: int) -> tuple[dict[str, Any], Task]:
        y = np.stack([np.ravel(c.y[(c.length or 0) - 1] if form.by_step else c.y) for c in cases])
        is_one_hot = y.shape[1] == width > 1 and (y.sum(1) == 1).all()
        labels, count = y.argmax(1) if is_one_hot else y[:, 0], max(width, 2)
        kind = SequenceTask if form.is_sequence else Task
        if width == y.shape[1] == 1 and y.dtype.kind == "f" and not np.isin(y, (0, 1)).all():
            own = Distribution(knots=(float(y.min()), float(np.median(y)), float(y.max())))
            task = kind("y", HALVES, target_type="number", distribution=own)
            return {"labels": np.zeros(len(y), np.int64), "values": y[:, 0]}, task
        if not (is_one_hot or y.shape[1] == 1) or not np.isin(labels, range(count)).all():
            raise InputError(
                f"The module has {width} outputs, so y must hold one class from 0 to {count - 1} "
                "or one number for each case. Pass unpack= and forward= to pick one outcome."
            )
        names = _named("classes", self.classes, [str(code) for code in range(count)])
        return {"labels": labels.astype(np.int64)}, kind("y", names)

    def _cohort(
        self, at: list[int], steps: list[np.ndarray], form: Form, labels: dict[str, Any], task: Task
    ) -> Cohort:
        values = np.concatenate(steps)
        names = _named("features", self.features, [f"x{i}" for i in range(values.shape[1])])
        features = tuple(Feature(name, name) for name in names)
        ids, patients = (
            np.array(at if given is None else np.asarray(given)[at], str)
            for given in (self.ids, self.ids if self.patients is None else self.patients)
        )
        if len(set(ids)) < len(ids):
            raise InputError("ids= repeats a value. Give repeated patients as patients=.")
        known: dict[str, Any] = {"ids": ids, "patients": patients} | labels
        if not form.is_sequence:
            return Cohort.of_rows(Schema(task, features, ()), values, **known)
        offsets, static = np.cumsum([0, *map(len, steps)]), np.empty((len(at), 0), np.float32)
        return Cohort(
            Schema(task, (), features), offsets=offsets, static=static, series=values, **known
        )

    def _fitted(self, cohort: Cohort) -> Schema:
        layout = cohort.layout
        values = cohort.series if layout.series else cohort.static
        if self.baselines is not None:
            values = np.asarray(self.baselines, np.float32).reshape(-1, values.shape[1])
        columns = (np.nan_to_num(own) if np.isnan(own).all() else own for own in values.T)
        features = tuple(map(fit_feature, layout.features, columns, strict=True))
        return (
            replace(layout, series=features) if layout.series else replace(layout, static=features)
        )


def _named(what: str, given: Sequence[str] | None, plain: list[str]) -> tuple[str, ...]:
    names = tuple(map(str, plain if given is None else given))
    if not len(names) == len(set(names)) == len(plain):
        raise InputError(f"{what}= has {len(set(names))} distinct names, and needs {len(plain)}.")
    return names


def _form(cases: list[Case]) -> Form:
    first = cases[0]
    is_sequence, sizes = first.x.ndim == 2, {len(case.x) for case in cases}
    padded = next((case.x[-1, -1] for case in cases if (case.length or np.inf) < len(case.x)), 0)
    return Form(
        is_sequence,
        takes_lengths=first.length is not None,
        steps=sizes.pop() if is_sequence and len(sizes) == 1 else None,
        padding=float(padded),
        dtype=torch.from_numpy(first.x).dtype,
        gaps=any(np.isnan(case.x[: case.length]).any() for case in cases),
        by_step=is_sequence
        and all(case.y.shape[:1] == case.x.shape[:1] for case in cases)
        and any(case.y.ndim > 1 or case.y.sum() != 1 for case in cases),
    )
