"""The limit on what a packed file may unpack to, checked before it fills the memory."""

import gzip
import zipfile
from pathlib import Path

from datamodules.core.errors import InputError

MOST_TIMES = 250
"""Real logs and tables shrink up to about 40 times."""
ALWAYS_ALLOWED = 64 << 20


def check_unpacked(file: Path, size: int) -> None:
    if size > ALWAYS_ALLOWED + MOST_TIMES * file.stat().st_size:
        raise InputError(
            f"{file} unpacks to over {MOST_TIMES} times its size, which no real data does. "
            "If you trust it, unpack it yourself."
        )


def check_packed(file: Path) -> None:
    """A zip file states its sizes, and is held to them. A gzip file has to be read through."""
    if file.suffix.lower() in (".zip", ".xlsx", ".xlsm", ".ods", ".npz"):
        with zipfile.ZipFile(file) as packed:
            check_unpacked(file, sum(member.file_size for member in packed.infolist()))
    elif file.suffix.lower() == ".gz":
        with gzip.open(file) as stream:
            while stream.read(1 << 22):
                check_unpacked(file, stream.tell())
