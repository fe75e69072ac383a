"""One look for every figure: readable in a paper's column, in grey print and with colour blindness."""

from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from chanest.figures.fonts import add_fallback_fonts

# Okabe and Ito's palette, without its pale yellow. Markers and dashes tell the series apart in grey.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#777777")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*", "<")
DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))

styled = mpl.rc_context(
    {
        "font.size": 9,
        "axes.grid": True,
        "axes.axisbelow": True,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.prop_cycle": cycler(color=COLOURS),
        "grid.alpha": 0.3,
        "legend.frameon": False,
        "legend.fontsize": 8,
        "lines.linewidth": 1.4,
        "lines.markersize": 4.5,
        "svg.hashsalt": "chanest",
        "text.parse_math": False,  # users' names stay text
    }
)
"""Decorates each function that draws and saves figures, and leaves the caller's own settings as they were."""


def new_figure(width_in: float = 6.4, height_in: float = 4.2) -> Figure:
    return Figure(figsize=(width_in, height_in), layout="constrained")


def series_style(index: int) -> dict[str, Any]:
    """Keywords of `Axes.plot` for a figure's `index`th series."""
    return {
        "color": COLOURS[index % len(COLOURS)],
        "marker": MARKERS[index % len(MARKERS)],
        "linestyle": DASHES[index % len(DASHES)],
    }


def save_figure(figure: Figure, stem: Path) -> None:
    """Write `stem`.png and `stem`.svg, laid out once for both.

    If no installed font has some character, the SVG keeps its text as text, for the reader's fonts to draw.
    """
    has_every_glyph = add_fallback_fonts(figure)
    engine = figure.get_layout_engine()
    figure.set_dpi(160)
    if engine is not None:
        engine.execute(figure)
    figure.set_layout_engine(None)  # with an engine, each savefig draws the figure twice
    figure.savefig(f"{stem}.png", dpi=figure.dpi)
    with mpl.rc_context({"svg.fonttype": "path" if has_every_glyph else "none"}):
        figure.savefig(f"{stem}.svg", metadata={"Date": None})
