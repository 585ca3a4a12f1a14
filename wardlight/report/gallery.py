"""A report's figures: saved for papers, and embedded while the file stays small."""

import base64
from pathlib import Path

from markupsafe import Markup
from matplotlib.figure import Figure

from datamodules.io.storage import atomic
from explain.figures.style import render

MOST_EMBEDDED = 4_200_000
"""Bytes. With its text, a report then stays under 5 MB."""


class Gallery:
    def __init__(self, folder: Path) -> None:
        self.folder, self.room = folder / "figures", MOST_EMBEDDED

    def add(self, name: str, figure: Figure, description: str) -> Markup:
        """Write `figures/<name>.svg`, and return what the page shows of it."""
        drawn = render(figure, "svg")
        with atomic(self.folder / f"{name}.svg") as scratch:
            scratch.write_bytes(drawn)
        text = base64.b64encode(drawn).decode()
        if len(text) > self.room:
            return Markup('<p class="note">{}: see figures/{}.svg.</p>').format(description, name)
        self.room -= len(text)
        width = "full" if figure.get_figwidth() > 7 else "half"
        tag = Markup('<img class="{}" alt="{}" src="data:image/svg+xml;base64,{}">')
        return tag.format(width, description, text)
