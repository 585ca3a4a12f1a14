"""What every method returns."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torch import Tensor

from datamodules.core.schema import Feature


@dataclass
class Attribution:
    """One method's account of the step from `Players.baselines` to `Players.inputs`."""

    features: Tensor
    """[case, player]"""
    scale: str
    cells: Tensor | None = None
    """[case, step, series feature]"""
    steps: Tensor | None = None
    """[case, step], where hours or events have attributions of their own."""
    total: Tensor | None = None
    """[case] what the attributions should add up to, where the method promises it."""
    start: Tensor | None = None
    """[case] the baseline's output on this scale, from which they then add up."""
    quality: dict[str, Tensor] = field(default_factory=dict)
    """[case] figures of the method's own, such as a surrogate's fit."""
    conditions: list[dict[int, str]] | None = None
    """[case][player] what is attributed, if it is a range and not the value itself."""
    heat: Tensor | None = None
    """[case, row, column] of an EEG window or an image, where it is finer than the players."""
    items: list[list[Item]] | None = None
    """[case] the parts that the method itself names, if they are not the players."""
    records: list[list[dict[str, Any]]] | None = None
    """[case] what a figure needs to know of those parts."""


class Item(NamedTuple):
    """Something with an attribution: a player, or a part of one."""

    feature: Feature | None
    step: int | None
    value: float
    shown: str
    attribution: float
    phrase: str = ""
    """The subject of its sentence."""
