"""The outcomes that `data.outcome` can name: one file each.

A file has `TITLE`; `lacks(records)`, the variables that it needs and the source does not have; and
`onsets(records)`, for each stay the hours since admission, or NaN if the outcome never comes.
"""

import pkgutil
from importlib import import_module
from types import ModuleType

from datamodules.core.errors import InputError, suggest


def find(name: str) -> ModuleType:
    modules = (import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__))
    known = {each.__name__.rpartition(".")[2]: each for each in modules if hasattr(each, "TITLE")}
    if name not in known:
        raise InputError(
            f"data.outcome: there is no '{name}'. {suggest(name, known)} For a column of your "
            "own, set data.target."
        )
    return known[name]
