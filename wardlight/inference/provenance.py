"""Whom a model was trained on, as it is kept with the model and in its run folder."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import torch

from datamodules.core.seen import Seen
from datamodules.io.storage import write_json
from zoo.saving import whole

FILE = "seen.json"


def write(seen: Sequence[Seen], model: Path, private: Path) -> None:
    """A model's folder travels, so the exact digests of guessable records stay in `private`."""
    write_json(private / FILE, [asdict(each) for each in seen])
    write_json(model / FILE, [asdict(each.to_share()) for each in seen])


def read(path: Path) -> list[Seen]:
    """From a checkpoint or a model's folder, which need not record it."""
    with whole(path):
        if path.is_file():
            saved = torch.load(path, "cpu", weights_only=True)["wardlight"].get("seen", [])
        else:
            places = [path.parent / FILE] * (path.name == "model") + [path / FILE]
            saved = next((json.loads(f.read_text()) for f in places if f.exists()), [])
        found = [Seen(**each) for each in saved]
        if not all(len(each.known) for each in found):
            raise ValueError
        return found
