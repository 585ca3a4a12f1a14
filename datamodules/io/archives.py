"""Thousands of small text files, loose or packed."""

import codecs
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from datamodules.core.errors import InputError
from datamodules.io.unpacking import check_packed, check_unpacked


def files_named(path: Path, *patterns: re.Pattern[str]) -> list[Path]:
    """At `path`, or at any depth under it."""
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [file for file in found if any(each.fullmatch(file.name) for each in patterns)]


def read_small_files(
    files: list[Path], record: re.Pattern[str], archive: re.Pattern[str]
) -> dict[str, bytes]:
    """Each record's stem -> its lines, every one ending in a line feed."""
    texts: dict[str, bytes] = {}
    for file in (f for f in files if record.fullmatch(f.name) or archive.fullmatch(f.name)):
        try:
            for name, text in _members(file, record):
                text = b"\n".join(text.removeprefix(codecs.BOM_UTF8).splitlines()).rstrip() + b"\n"
                if texts.setdefault(Path(name).stem, text) != text:
                    raise InputError(
                        f"Two different records are named {Path(name).name}. Remove one."
                    )
        except (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(
                f"{file} is damaged or cut off. Delete it and fetch it again."
            ) from error
    if not texts:
        raise InputError(f"{files[0]} holds no records. Download it again.")
    return texts


def _members(file: Path, record: re.Pattern[str]) -> Iterator[tuple[str, bytes]]:
    """Archives are read in memory and never unpacked, so their paths cannot reach the disk."""
    if record.fullmatch(file.name):
        yield file.name, file.read_bytes()
    elif file.suffix.lower() == ".zip":
        check_packed(file)
        with zipfile.ZipFile(file) as zipped:
            for name in zipped.namelist():
                if record.fullmatch(Path(name).name):
                    yield name, zipped.read(name)
    else:
        with tarfile.open(file) as packed:
            for member in packed:
                check_unpacked(file, member.offset_data + member.size)
                if member.isfile() and record.fullmatch(Path(member.name).name):
                    stream = packed.extractfile(member)
                    assert stream is not None
                    yield member.name, stream.read()
