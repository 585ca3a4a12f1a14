"""Pretraining on the ICU stays of several sources, with or without labels."""

import os
import re
import shutil
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from datamodules.core.cohort import Cohort
from datamodules.core.collate import Collator
from datamodules.core.errors import InputError
from datamodules.core.fitting import fit_schema
from datamodules.core.schema import Schema
from datamodules.core.seen import Seen
from datamodules.core.splits import Split
from datamodules.icu.pooling import Source, pooled, with_labels
from datamodules.io.storage import atomic, write_json, write_text
from datamodules.module import CohortDataModule
from wardlight.config.compose import OWN_MAPPING, configure, dump, flat, parse
from wardlight.config.settings import Settings
from wardlight.inference import provenance
from wardlight.report.pages import TEMPLATES
from wardlight.run import assembly, sources
from wardlight.run.folder import claim
from wardlight.run.stopping import stoppable
from wardlight.run.terminal import say
from wardlight.run.trainers import make_trainer
from wardlight.run.workflow import quiet
from zoo import saving
from zoo.calibration import calibrate, held_out
from zoo.core.pretext import Pretext
from zoo.multitask import NO_OUTCOME, Multitask

SETTABLE = ("data.", "model.", "encoder.", "optimizer.", "trainer.", "seed")
MOST_REPEATS = 2
"""So often in an epoch are the stays of a source met that is much smaller than another."""

type Given = str | os.PathLike[str] | Mapping[str, Any]


def pretrain(arguments: Sequence[Given], out: Path) -> Path:
    """`arguments` are sources, each followed by its own `data.*` settings, and other settings."""
    each = [_configured(own) for own in _by_source(arguments)]
    cohorts = []
    for settings, labelled in each:
        data = settings.data
        cohort = sources.read(data, data.path, data.stays, labelled, None)
        cohort = cohort if labelled else replace(cohort, labels=None, values=None)
        cohort.notes = cohort.notes + [f"Data: {data.credit}."] * bool(data.credit)
        cohorts.append(cohort)
    main = next((settings for settings, labelled in each if labelled), each[0][0])
    main.data.public = all(settings.data.public for settings, _ in each)
    train(main, cohorts, out, "wardlight pretrain SOURCE ... --out FOLDER")
    return out


def _by_source(arguments: Sequence[Given]) -> list[dict[str, Any]]:
    common: dict[str, Any] = {}
    found: list[dict[str, Any]] = []
    for each in arguments:
        if isinstance(each, str) and re.match(r"[\w.]+=", each) and not Path(each).exists():
            each = parse([each])
        if not isinstance(each, Mapping):
            found.append({"data.path": each})
            continue
        for key, value in flat(each):
            is_own = found and key.startswith(("data.", "labels"))
            (found[-1] if is_own and key != "data.batch_size" else common)[key] = value
    if not found:
        raise InputError("Name at least one folder or file of ICU stays to pretrain on.")
    return [common | own for own in found]


def _configured(given: dict[str, Any]) -> tuple[Settings, bool]:
    labelled = str(given.pop("labels", True)).lower()
    if labelled not in ("true", "false"):
        raise InputError(f"labels cannot be '{labelled}'. Give true or false.")
    for key in given:
        if not key.startswith(SETTABLE) or key.startswith(("data.test_", "data.split")):
            raise InputError(f"Pretraining has no use for {key}. Leave it out.")
    return configure(given | {"model": "multitask"}), labelled == "true"


def train(settings: Settings, cohorts: list[Cohort], out: Path, command: str) -> dict[str, Any]:
    """Write `out/model`, and return each head's validation scores.

    The model's own outcome is that of the first cohort that has labels.
    """
    main, found = next((c for c in cohorts if c.labels is not None), None), with_labels(cohorts)
    task = (main or cohorts[0]).layout.task
    cohort, outcomes = pooled(found, task if main else replace(task, outcome=NO_OUTCOME))
    data = _datamodule(settings, found, cohort)
    with stoppable(), quiet():
        trainer = make_trainer(settings.trainer | {"limit_val_batches": 0}, [], [])
        if trainer.world_size > 1:
            raise InputError("Pretraining runs on one device. Set trainer.devices=1.")
        torch.manual_seed(settings.seed)
        model = assembly.model(settings, data.schema)
        assert isinstance(model, Multitask) and cohort.labels is not None
        claim(out)
        for own, labels in found:
            say(f"{len(own):,} stays. Outcomes: {'; '.join(labels) or 'none'}.")
        names = [{f.name for f in source.cohort.layout.features} for source in found]
        module = Pretext(
            model,
            torch.from_numpy(cohort.labels[cohort.rows(data.cases["fitting"])]),
            torch.tensor([[f.name in own for f in data.schema.features] for own in names]),
            settings.optimizer.learning_rate,
            settings.optimizer.weight_decay,
        )
        trainer.fit(module, data.train_dataloader())
    heads = dict(zip(outcomes, module.calibrated(data.batches("validation")), strict=True))
    model.keep_heads({name: head for name, (head, _) in heads.items()})
    scores, validation = {name: own for name, (_, own) in heads.items()}, {}
    if main:
        model.use_head(task.outcome)
        held = np.flatnonzero(_is_held(main, settings))
        if len(set(main.outcomes()[held])) == 2:
            batches = Collator(main, model.schema).batches(held)
            validation = calibrate(model, held_out(model, batches))
    card = TEMPLATES.get_template("pretrained_card.md").render(
        model=model, has_outcome=bool(main), sources=found, scores=scores, command=command,
        share=settings.data.validation_share,
    )  # fmt: skip
    with atomic(out / "model") as folder:
        saving.save(model, folder)
        provenance.write([_seen(source.cohort, settings) for source in found], folder, out)
        write_text(folder / "config.yaml", dump(settings, paths=False))
        if (mapping := Path(settings.data.mapping or "")).suffix:
            shutil.copyfile(mapping, folder / OWN_MAPPING)
        write_json(folder / "validation.json", validation)
        write_json(folder / "columns.json", _columns(cohort.layout, model.schema).to_dict())
        write_text(folder / "README.md", card)
    say(f"To fine-tune it: pretrained={out}")
    return scores


def _is_held(cohort: Cohort, settings: Settings) -> np.ndarray:
    """[case] by a checksum of the patient's id, who is thus on one side in every source."""
    lots = np.array([zlib.crc32(str(each).encode()) for each in cohort.patients])
    return lots < settings.data.validation_share * 2**32


def _datamodule(settings: Settings, found: list[Source], cohort: Cohort) -> CohortDataModule:
    held = _is_held(cohort, settings)
    if held.all() or not held.any():
        raise InputError(f"{len(cohort)} stays are too few to pretrain on. Add more.")
    train, validation = np.flatnonzero(~held), np.flatnonzero(held)
    data = CohortDataModule(
        cohort,
        split=Split(train, validation, train[:0]),
        batch_size=settings.data.batch_size,
        workers=settings.data.workers,
        seed=settings.seed,
    )
    sizes = np.array([len(source.cohort) for source in found])
    repeats = np.repeat(np.minimum(sizes.max() // sizes, MOST_REPEATS), sizes)
    data.cases["fitting"] = np.repeat(train, repeats[train])
    return data


def _seen(cohort: Cohort, settings: Settings) -> Seen:
    everyone, public = np.arange(len(cohort)), settings.data.public or cohort.simulated
    return Seen.of(cohort, everyone, fit_schema(cohort, everyone), public)


def _columns(layout: Schema, fitted: Schema) -> Schema:
    """The sources' columns that the model reads, with its own vocabulary."""
    words = {f.name: f.categories for f in fitted.features}
    static, series = (
        tuple(replace(f, categories=words[f.name]) for f in features if f.name in words)
        for features in (layout.static, layout.series)
    )
    return Schema(layout.task, static, series)
