"""What sets one MIMIC database apart from the other."""

from collections.abc import Callable
from dataclasses import dataclass

from datamodules.icu.sofa import Conventions


@dataclass(frozen=True)
class Edition:
    mapping: str
    """The shipped mapping of its item ids."""
    tables: Callable[[dict[str, str]], dict[str, str]]
    """From its files' tables, as SQL by lower-case name, to MIMIC-IV's names and columns. The
    event tables also get a `flaw`, which says why a row must not be used."""
    described: tuple[str, ...]
    """Columns of `admissions`, `patients` and `icustays` that are known at admission, and that are
    no inputs."""
    age: str
    """SQL for the age at `intime`, from the same tables."""
    origin: str
    """SQL for time 0, from `intime`, `outtime`, and the `first` and `last` heart rate."""
    hours: str
    """SQL for the number of its hours, from the same."""
    conventions: Conventions
    own_quantities: str
    """SQL for those of SOFA's quantities that `sofa.quantities` leaves to it."""
    notes: tuple[str, ...]
