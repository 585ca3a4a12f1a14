"""The item ids that are read: an edition's own, and those that the user's mapping adds."""

from dataclasses import replace

from datamodules.core.errors import InputError
from datamodules.icu.catalogue import EVENTS, STATIC
from datamodules.icu.mapping import Mapping, Target
from datamodules.icu.readers.database import literal

ARTERIAL = {"52033": "ART."}


def added_by(given: Mapping, shipped: Mapping) -> Mapping:
    """The user's entries for further items. A mapping may also serve another source's names."""
    added = {}
    for item, target in given.variables.items():
        if not item.isdecimal():
            continue
        if item in shipped.variables:
            if (name := shipped.variables[item].name) != target.name:
                raise InputError(
                    f"data.mapping reads item {item} as '{target.name}', but in MIMIC it is "
                    f"'{name}'. Remove that entry."
                )
        elif target.name in STATIC or target.when not in (None, ARTERIAL):
            raise InputError(
                f"data.mapping: item {item} must be an hourly variable, and its only possible "
                "condition is when: {52033: ART.}."
            )
        elif target.name in EVENTS and target.value is None and not target.values:
            raise InputError(
                f"data.mapping: say when item {item} is such an event, with value: 1 or values:."
            )
        else:
            added[item] = target
    return replace(given, variables=added)


def listed(mapping: Mapping, *names: str) -> str:
    """The items of these variables, as an SQL list."""
    items = [item for item, target in mapping.variables.items() if target.name in names]
    return f"({', '.join(items) or 'null'})"


def number(mapping: Mapping, column: str) -> str:
    """SQL for a row's number: what the mapping says that it stands for, or else this column."""
    cases = "".join(
        f" when {item} then {_meaning(target)}"
        for item, target in mapping.variables.items()
        if target.value is not None or target.values
    )
    return f"case itemid::int{cases} else {column}::double end" if cases else f"{column}::double"


def _meaning(target: Target) -> str:
    if target.value is not None:
        return str(target.value)
    cases = "".join(
        f" when {literal(text.strip().lower())} then {value}"
        for text, value in (target.values or {}).items()
    )
    return f"case lower(trim(e.value)){cases} end"
