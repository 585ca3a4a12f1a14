"""The values that a key may take, as written in Hydra's grammar of sweeps."""

import re
from dataclasses import dataclass
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ChoiceSweep, IntervalSweep, RangeSweep
from hydra.errors import HydraException
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from datamodules.core.errors import InputError
from wardlight.config.compose import PATHS

SWEEP = re.compile(r"\s*(interval|range|choice|tag|int|float|sort)\s*\(")


@dataclass(frozen=True)
class Axis:
    distribution: BaseDistribution
    values: tuple[Any, ...] = ()
    """All of them, for a grid. An interval has none."""

    @property
    def extremes(self) -> tuple[Any, ...]:
        """If these are valid, every value is."""
        own = self.distribution
        is_ordered = isinstance(own, IntDistribution | FloatDistribution)
        return (own.low, own.high) if is_ordered else self.values  # type: ignore[attr-defined]

    def whole(self) -> Axis:
        """Hydra reads the ends of `interval(8,64)` as fractions, even for a count."""
        own = self.distribution
        if self.values or not isinstance(own, FloatDistribution) or own.low % 1 or own.high % 1:
            return self
        return Axis(IntDistribution(int(own.low), int(own.high), log=own.log))


def axis(key: str, value: Any) -> Axis | None:
    """None if the key is set to one value."""
    if not isinstance(value, str) or key in (*PATHS, "data.decimal") or value[:1] in "'\"":
        return None
    if not SWEEP.match(value):
        # Plain lists are split here, since Hydra's grammar has no place for some characters.
        values = re.split(r",(?![^\[]*\])", value)
        return _choice(values) if len(values) > 1 else None
    try:
        return _swept(value)
    except (HydraException, ValueError) as error:
        raise InputError(
            f"{key} cannot be '{value}'. Write a range like interval(0.1,0.5), range(16,65,16), "
            "choice(a,b) or tag(log,interval(0.0001,0.01)), from low to high. On a log scale it "
            "must lie above 0, and have no step."
        ) from error


def _choice(values: list[str]) -> Axis:
    distinct = tuple(dict.fromkeys(values))
    return Axis(CategoricalDistribution(distinct), distinct)


def _swept(text: str) -> Axis:
    override = OverridesParser.create().parse_override(f"value={text.strip()}")
    sweep = override.value()
    if not isinstance(sweep, ChoiceSweep | RangeSweep | IntervalSweep) or sweep.tags - {"log"}:
        raise ValueError
    if isinstance(sweep, ChoiceSweep):
        return _choice(list(override.sweep_string_iterator()))
    log = "log" in sweep.tags
    if isinstance(sweep, IntervalSweep):
        kind: Any = IntDistribution if isinstance(sweep.start, int) else FloatDistribution
        return Axis(kind(sweep.start, sweep.end, log=log))
    values = tuple(value for value in map(tidy, sweep.range()) if value != sweep.stop)
    kind = IntDistribution if isinstance(sweep.range(), range) else FloatDistribution
    return Axis(kind(min(values), max(values), step=abs(sweep.step), log=log), values)


def tidy(value: Any, digits: int = 12) -> Any:
    """0.3, and not 0.30000000000000004."""
    return float(f"{value:.{digits}g}") if isinstance(value, float) else value
