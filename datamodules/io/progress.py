"""A progress bar for long work, shown only on a terminal or in a notebook."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress


@contextmanager
def progress_bar(title: str, total: int, wanted: bool = True) -> Iterator[Callable[[int], None]]:
    console = Console()
    if console.is_jupyter:
        # Rich's bar would need ipywidgets there.
        from tqdm import tqdm

        with tqdm(desc=title, total=total, file=sys.stdout, disable=not wanted) as plain:
            yield plain.update
        return
    with Progress(
        console=console, transient=True, disable=not (wanted and console.is_terminal)
    ) as bar:
        task = bar.add_task(title, total=total)
        yield lambda done: bar.advance(task, done)
