"""A source's own names and units -> the catalogue's."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from datamodules.core.errors import InputError, suggest
from datamodules.core.names import fold_name
from datamodules.icu import units
from datamodules.icu.catalogue import EVENTS, HOURLY, ORGANS, STATIC, Variable

SHIPPED = Path(__file__).parent / "mappings"
PER_HOUR = {"seconds": 3600, "minutes": 60, "hours": 1, "days": 1 / 24}
COLUMNS = (
    "stay", "patient", "time", "variable", "value", "unit", "admission_time", "discharge_time",
    "hospital_discharge_time", "death_time", "died", "stay_number", *STATIC,
)  # fmt: skip
CODES = {
    "admission": "ICU_ADMISSION",
    "discharge": "ICU_DISCHARGE",
    "hospital_discharge": "HOSPITAL_DISCHARGE",
    "sex": "GENDER",
    "infusion_start": "INFUSION_START",
    "infusion_end": "INFUSION_END",
}
DEFINING = ("range", "organ", "label", "summed")
"""The keys of an entry that define a variable of the user's own."""


class Target(NamedTuple):
    name: str
    unit: str | None = None
    value: float | None = None
    """What an entry means whatever its own value is, such as 1 for an intubation."""
    values: dict[str, float] | None = None
    """In MEDS and MIMIC, the number that each text stands for. Other texts are no value."""
    when: dict[str, str] | None = None
    """In MEDS, codes and the text that they must have at the same time, such as a specimen's."""


@dataclass(frozen=True)
class Mapping:
    columns: dict[str, str] = field(default_factory=dict)
    """Wardlight's name -> the file's."""
    variables: dict[str, Target] = field(default_factory=dict)
    """The file's name or code -> the catalogue's."""
    time_unit: str = "hours"
    hourly_rows: bool = False
    """A row sums up the hour that starts at its time, so it is known an hour later."""
    codes: dict[str, str] = field(default_factory=CODES.copy)
    """The MEDS codes that frame a stay."""
    own: dict[str, Variable] = field(default_factory=dict)
    """The variables that this mapping adds to the catalogue."""

    @classmethod
    def load(cls, name: str | None) -> Mapping:
        """`name` is a YAML file, or a mapping that ships with Wardlight."""
        if name is None:
            return cls()
        shipped = {file.stem: file for file in sorted(SHIPPED.glob("*.yaml"))}
        file = shipped.get(name, Path(name).expanduser())
        if not file.is_file():
            raise InputError(f"data.mapping: there is no file {name}. {suggest(name, shipped)}")
        try:
            return cls._checked(yaml.load(file.read_text("utf-8-sig"), yaml.BaseLoader) or {})
        except (yaml.YAMLError, ValueError, TypeError, AttributeError, InputError) as error:
            raise InputError(f"{file}: {' '.join(str(error).split())}") from error

    @classmethod
    def _checked(cls, given: dict[str, Any]) -> Mapping:
        _known(given, {*cls.__dataclass_fields__, "extends"} - {"own"})
        base = cls()
        if "extends" in given:
            # Only a shipped one, since a model's folder keeps a copy of this file alone.
            _known([given["extends"]], [file.stem for file in SHIPPED.glob("*.yaml")])
            base = cls.load(given["extends"])
        variables, own = dict[str, Target](), dict[str, Variable]()
        for key, entry in given.get("variables", {}).items():
            entry = {"name": entry} if isinstance(entry, str) else {"name": key} | entry
            _known(entry, (*Target._fields, *DEFINING))
            target = variables[fold_name(key)] = _target(entry)
            if entry.keys() & DEFINING:
                variable = _defined(target, entry)
                if own.setdefault(target.name, variable) != variable:
                    raise InputError(f"'{target.name}' is defined twice. Keep one definition.")
        _known(
            (target.name for target in variables.values()),
            (*HOURLY, *STATIC, *EVENTS, *own),
            " For a variable of your own, add its plausible range: [low, high].",
        )
        _known(given.get("columns", ()), COLUMNS)
        _known(given.get("codes", ()), CODES)
        _known([time_unit := given.get("time_unit", base.time_unit)], PER_HOUR)
        mapping = cls(
            base.columns | given.get("columns", {}),
            base.variables | variables,
            time_unit,
            _is_true(given.get("hourly_rows", base.hourly_rows)),
            base.codes | given.get("codes", {}),
            own,
        )
        for target in variables.values():
            if target.unit:
                units.required(target.name, target.unit, mapping.own_unit(target.name))
        return mapping

    @property
    def catalogue(self) -> dict[str, Variable]:
        return HOURLY | self.own

    def own_unit(self, name: str) -> str | None:
        """None, unless this mapping defines the variable."""
        return self.own[name].unit if name in self.own else None

    def target(self, name: str) -> Target:
        """A variable that is not mapped keeps its own name."""
        return self.variables.get(fold_name(name), Target(fold_name(name)))

    def with_units(self, given: dict[str, str]) -> Mapping:
        """`given` is `data.units`, by the file's names or the catalogue's."""
        variables = dict(self.variables)
        for key, unit in given.items():
            name = fold_name(key)
            target = variables.setdefault(name, Target(name))
            if target.name not in self.catalogue | STATIC:
                hint = suggest(name, [*HOURLY, *STATIC, *self.variables])
                raise InputError(f"data.units: '{key}' is not in the catalogue. {hint}")
            units.required(target.name, unit, self.own_unit(target.name))
            for own, entry in variables.items():
                if name in (own, entry.name):
                    variables[own] = entry._replace(unit=unit)
        return replace(self, variables=variables)


def _known(names: Iterable[str], choices: Collection[str], advice: str = "") -> None:
    for name in (name for name in names if name not in choices):
        raise InputError(f"'{name}' is unknown. {suggest(name, choices)}{advice}")


def _is_true(given: object) -> bool:
    _known([word := str(given).lower()], ("true", "yes", "false", "no"))
    return word in ("true", "yes")


def _target(entry: dict[str, Any]) -> Target:
    value = float(entry["value"]) if "value" in entry else None
    values = {
        text: float(number)
        for number, texts in entry.get("values", {}).items()
        for text in ([texts] if isinstance(texts, str) else texts)
    }
    when = {fold_name(code): text for code, text in entry.get("when", {}).items()}
    return Target(fold_name(entry["name"]), entry.get("unit"), value, values or None, when or None)


def _defined(target: Target, entry: dict[str, Any]) -> Variable:
    name, limits = target.name, entry.get("range")
    if name in (*HOURLY, *EVENTS, *COLUMNS):
        raise InputError(
            f"'{name}' is in the catalogue already. Leave out {', '.join(DEFINING)}, or give your "
            "variable another name."
        )
    if not (isinstance(limits, list) and len(limits) == 2 and float(limits[0]) < float(limits[1])):
        raise InputError(f"'{name}' needs its plausible range: [low, high], with low under high.")
    if organ := fold_name(entry.get("organ", "")):
        _known([organ], ORGANS)
    low, high = map(float, limits)
    summed = _is_true(entry.get("summed", False))
    label = entry.get("label", entry["name"])
    return Variable(label, target.unit or "", low, high, organ or None, summed)
