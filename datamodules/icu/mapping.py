"""A source's own names and units -> the catalogue's."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from datamodules.core.errors import InputError, suggest
from datamodules.core.names import fold_name
from datamodules.icu import units
from datamodules.icu.catalogue import HOURLY, STATIC

SHIPPED = Path(__file__).parent / "mappings"
PER_HOUR = {"seconds": 3600, "minutes": 60, "hours": 1, "days": 1 / 24}
COLUMNS = (
    "stay", "patient", "time", "variable", "value", "unit", "admission_time", "discharge_time",
    "death_time", "died", *STATIC,
)  # fmt: skip
CODES = {
    "admission": "ICU_ADMISSION",
    "discharge": "ICU_DISCHARGE",
    "hospital_discharge": "HOSPITAL_DISCHARGE",
    "sex": "GENDER",
    "infusion_start": "INFUSION_START",
    "infusion_end": "INFUSION_END",
}


class Target(NamedTuple):
    name: str
    unit: str | None = None
    value: float | None = None
    """What an entry means whatever its own value is, such as 1 for an intubation."""
    values: dict[str, float] | None = None
    """In MEDS, the number that each text stands for. Other texts are no value."""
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
            return cls._checked(yaml.load(file.read_text("utf-8-sig"), yaml.BaseLoader))
        except (yaml.YAMLError, ValueError, TypeError, AttributeError, InputError) as error:
            raise InputError(f"{file}: {' '.join(str(error).split())}") from error

    @classmethod
    def _checked(cls, given: dict[str, Any]) -> Mapping:
        def known(names: Any, choices: Any) -> None:
            for name in (name for name in names if name not in choices):
                raise InputError(f"'{name}' is unknown. {suggest(name, choices)}")

        known(given, cls.__dataclass_fields__)
        variables = {}
        for key, entry in given.get("variables", {}).items():
            entry = {"name": entry} if isinstance(entry, str) else {"name": fold_name(key)} | entry
            known(entry, Target._fields)
            value = float(entry["value"]) if "value" in entry else None
            values = {
                text: float(number)
                for number, texts in entry.get("values", {}).items()
                for text in ([texts] if isinstance(texts, str) else texts)
            }
            when = {fold_name(code): text for code, text in entry.get("when", {}).items()}
            target = Target(entry["name"], entry.get("unit"), value, values or None, when or None)
            variables[fold_name(key)] = target
            if target.unit:
                units.required(target.name, target.unit)
        known((target.name for target in variables.values()), HOURLY | STATIC)
        known(given.get("columns", ()), COLUMNS)
        known(given.get("codes", ()), CODES)
        known([time_unit := given.get("time_unit", "hours")], PER_HOUR)
        hourly = given.get("hourly_rows", "").lower() in ("true", "yes")
        return cls(
            given.get("columns", {}), variables, time_unit, hourly, CODES | given.get("codes", {})
        )

    def target(self, name: str) -> Target:
        """A variable that is not mapped keeps its own name."""
        return self.variables.get(fold_name(name), Target(fold_name(name)))

    def with_units(self, given: dict[str, str]) -> Mapping:
        """`given` is `data.units`, by the file's names or the catalogue's."""
        variables = dict(self.variables)
        for key, unit in given.items():
            name = fold_name(key)
            target = variables.setdefault(name, Target(name))
            if target.name not in HOURLY | STATIC:
                hint = suggest(name, [*HOURLY, *STATIC, *self.variables])
                raise InputError(f"data.units: '{key}' is not in the catalogue. {hint}")
            units.required(target.name, unit)
            for own, entry in variables.items():
                if name in (own, entry.name):
                    variables[own] = entry._replace(unit=unit)
        return replace(self, variables=variables)
