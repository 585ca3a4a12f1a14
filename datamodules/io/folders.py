"""Every file of a folder, so that a reader can count those that it does not use."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from datamodules.core.errors import InputError

TYPE_SUFFIX = re.compile(r"\.[a-z][a-z0-9]{0,3}")
"""Any other end of a name may be part of an id, which must not reach a report."""


@dataclass(frozen=True)
class Folder:
    files: list[Path]
    hidden: int = 0
    """The other files: those that a system, an archiver or a notebook leaves."""

    @classmethod
    def at(cls, path: Path) -> Folder:
        """At any depth, and through links. A single file is a folder of one."""
        if not path.is_dir():
            return cls([path])
        files, hidden = list[Path](), 0
        for place, folders, names in path.walk(on_error=_refuse, follow_symlinks=True):
            real = place.resolve()
            # A link to a folder above it would never end.
            folders[:] = [f for f in folders if not real.is_relative_to((place / f).resolve())]
            within = any(map(_is_hidden, place.relative_to(path).parts))
            shown = [place / name for name in names if not (within or _is_hidden(name))]
            files += shown
            hidden += len(names) - len(shown)
        return cls(sorted(files), hidden)

    def left_out(self, used: Iterable[Path], cause: str) -> dict[str, int]:
        """How many files were not `used`, by their cause and type."""
        taken = set(used)
        suffixes = (file.suffix.lower() for file in self.files if file not in taken)
        counts = Counter(f"{cause} ({s})" if TYPE_SUFFIX.fullmatch(s) else cause for s in suffixes)
        return dict(counts + Counter({"hidden files": self.hidden}))


def first_bytes(file: Path, count: int) -> bytes:
    """Where a format has its signature. A pipe or a broken link has none."""
    if not file.is_file():
        return b""
    try:
        with file.open("rb") as stream:
            return stream.read(count)
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}.") from error


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX"))


def _refuse(error: OSError) -> None:
    raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from error
