"""Private folders, and files that appear whole or not at all."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

if TYPE_CHECKING:
    import pandas as pd

FORMULA = r"^([=@\t\r]|[-+](?![\d.]+$))"


def private_folder(path: Path) -> Path:
    """Make a folder that only its owner can read and that git ignores."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.chmod(0o700)
    (path / ".gitignore").write_text("*\n")
    return path


def cache_folder(name: str) -> Path:
    root = os.environ.get("WARDLIGHT_CACHE") or platformdirs.user_cache_dir("wardlight")
    return private_folder(Path(root).expanduser() / name)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path; the file or folder written there becomes `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=f".partial-{path.name[:40]}", dir=path.parent))
    try:
        yield scratch / path.name
        if path.is_dir() and (scratch / path.name).is_dir():
            path.replace(scratch / ".replaced")
        (scratch / path.name).replace(path)
    finally:
        shutil.rmtree(scratch)


def sweep(folder: Path, name: str = "") -> None:
    """Remove what a killed process left unfinished. The caller must be the only writer."""
    for scratch in list(folder.rglob(f".partial-{name}*")):
        shutil.rmtree(scratch, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, content: object) -> None:
    """Strict JSON, in which a figure that is undefined is null."""
    plain = json.loads(json.dumps(content, default=float), parse_constant=lambda _: None)
    write_text(path, json.dumps(plain, indent=1))


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Parquet, or CSV in which text that a spreadsheet would run as a formula is quoted with '."""
    with atomic(path) as scratch:
        if path.suffix.lower() == ".csv":
            texts = table.select_dtypes("str")
            safe = {c: texts[c].mask(texts[c].str.match(FORMULA), "'" + texts[c]) for c in texts}
            _write_csv(scratch, table.assign(**{str(c): v for c, v in safe.items()}))
        else:
            table.to_parquet(scratch, index=False)


def _write_csv(path: Path, table: pd.DataFrame) -> None:
    """pandas takes longer to spell the numbers than a model takes to compute them."""
    import duckdb
    import pyarrow as pa

    try:
        with duckdb.connect() as database:
            database.execute("set enable_progress_bar = false")
            database.from_arrow(pa.Table.from_pandas(table, preserve_index=False)).to_csv(str(path))
    except duckdb.IOException as error:
        raise OSError(f"{path.name} cannot be written: {error}") from error
