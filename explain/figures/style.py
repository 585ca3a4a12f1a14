"""One look for every figure: colour-blind-safe, and with users' text kept as text."""

import io
from collections.abc import Callable
from functools import wraps

import matplotlib as mpl
from matplotlib.figure import Figure

type Panel = tuple[str, Callable[[], Figure]]
"""A picture's name, and a function that draws it."""

# Okabe and Ito's palette.
BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#666666"
PALETTE = (BLUE, ORANGE, "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000", "#F0E442")
STYLE = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "wardlight",
}
UNITS = {
    "probability": "percentage points",
    "vote share": "points of the vote",
    "mask share": "% of the mask",
    "attention share": "% of the attention",
}


def in_units(scale: str) -> tuple[float, str]:
    """The factor and name with which attributions on a scale are shown."""
    return (100.0, UNITS[scale]) if scale in UNITS else (1.0, scale)


def short(text: str, width: int = 30) -> str:
    text = " ".join(text.split())
    return text if len(text) <= width else text[: width - 1] + "…"


def styled[**P](draw: Callable[P, Figure]) -> Callable[P, Figure]:
    @wraps(draw)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> Figure:
        with mpl.rc_context(STYLE):  # type: ignore[arg-type]
            return draw(*args, **kwargs)

    return wrapper


def render(figure: Figure, kind: str) -> bytes:
    """The figure as an "svg" or "png" file."""
    stream = io.BytesIO()
    with mpl.rc_context(STYLE):  # type: ignore[arg-type]
        figure.savefig(
            stream, format=kind, dpi=150 if kind == "svg" else 110, metadata={"Date": None}
        )
    return stream.getvalue()
