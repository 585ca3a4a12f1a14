"""The user's cache: downloads, and prepared cohorts keyed by their files and settings."""

import hashlib
import math
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np
from filelock import FileLock

from datamodules.core.cohort import Cohort
from datamodules.core.errors import InputError
from datamodules.io.storage import atomic, cache_folder, sweep

ZEROS = 1 << 20
CHECKSUMS = {
    "https://zenodo.org/records/10519652/files/breastmnist.npz?download=1": (
        "md5:750601b1f35ba3300ea97c75c52ff8f6"
    ),
}
"""As their publishers give them. They go by address, so that another `data.url` has none."""


def scratch_array(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Zeros on disk, in a file with no name, for data that may not fit in memory."""
    with tempfile.TemporaryFile(dir=cache_folder("cohorts")) as file:
        # Written now, since a full disk would kill the process once they are mapped.
        for _ in range(1 + math.prod(shape) * np.dtype(dtype).itemsize // ZEROS):
            file.write(bytes(ZEROS))
        file.flush()
        return np.asarray(np.memmap(file, dtype, "r+", shape=shape))


def fingerprint(files: Iterable[Path], settings: object = None) -> str:
    """A digest of names, contents and settings. A changed file never keeps its digest."""
    digest = hashlib.sha256(repr(settings).encode())
    for file in files:
        with file.open("rb") as stream:
            digest.update(os.fsencode(file.name) + hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()[:32]


def cached(files: Iterable[Path], settings: object, prepare: Callable[[], Cohort]) -> Cohort:
    """The cohort that `prepare` makes, prepared once however many processes ask for it."""
    # The preparing code is part of the key, so an upgrade never reads a stale cohort.
    code = sorted(Path(__file__).parents[1].rglob("*.py"))
    folder = cache_folder("cohorts") / fingerprint([*code, *files], settings)
    seal = folder / "digest"

    def content() -> bytes:
        return fingerprint(sorted(set(folder.iterdir()) - {seal})).encode()

    with FileLock(folder.with_suffix(".lock")):
        if not seal.is_file() or seal.read_bytes() != content():  # absent or damaged
            sweep(folder.parent, folder.name)
            with atomic(folder) as scratch:
                prepare().save(scratch)
            seal.write_bytes(content())
        return Cohort.load(folder)


def download(addresses: Mapping[str, str], title: str) -> Path:
    """Fetch, by name, the files that the cache lacks, and return their folder."""
    import pooch

    folder = cache_folder(f"downloads/{title}-{fingerprint([], addresses)[:8]}")
    pooch.get_logger().setLevel("WARNING")
    for name, address in addresses.items():
        checksum = CHECKSUMS.get(address)
        try:
            pooch.retrieve(address, checksum, fname=name, path=folder, progressbar=True)
        except (OSError, ValueError) as error:
            differs = checksum and not isinstance(error, OSError)
            cause = f"its checksum is not {checksum}" if differs else type(error).__name__
            raise InputError(
                f"Could not download {address} ({cause}). "
                "Fetch the files yourself and set data.path to their folder."
            ) from error
    return folder
