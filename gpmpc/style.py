"""The look of every figure."""

import base64
import io
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay distinct for colour-blind readers.
BLUE, ORANGE, GREEN, RED, PINK, SKY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
PALETTE = (BLUE, ORANGE, GREEN, PINK, SKY, RED)
GREY = "#555555"

_SETTINGS: Any = {
    # A signal named "$x_1$" or "cost in $" is text, not a formula.
    "text.parse_math": False,
    "font.size": 9,
    "pdf.fonttype": 42,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "lines.linewidth": 1.2,
}


@contextmanager
def panels(rows: int, columns: int = 1, *, height: float = 1.5, **options: Any) -> Iterator[tuple[Figure, np.ndarray]]:
    """A figure and its grid of axes, to be drawn in the house style. `height` is in inches per row."""
    with mpl.rc_context(_SETTINGS):
        figure = Figure(figsize=(9, 0.7 + rows * height), layout="constrained")
        yield figure, figure.subplots(rows, columns, squeeze=False, **options)


def label(signal: str, units: Mapping[str, str], width: int = 22) -> str:
    """A signal's name with its unit, wrapped to fit beside a panel."""
    return textwrap.fill(f"{signal} ({units[signal]})" if signal in units else str(signal), width)


def shared_legend(figure: Figure, **options: Any) -> None:
    """One legend above all panels, with each entry once."""
    entries = {
        name: handle for axes in figure.axes for handle, name in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries.keys(), loc="outside upper center", ncols=len(entries) or 1, **options)


def embedded(figure: Figure, pdf: Path | None = None) -> str:
    """The figure as an image's source, so that a page needs no other file. It is also written to any `pdf`."""
    image = io.BytesIO()
    # Ticks are made as the figure is drawn, and must be text too.
    with mpl.rc_context(_SETTINGS):
        figure.savefig(image, format="png", dpi=140)
        if pdf:
            figure.set_layout_engine("none")
            figure.savefig(pdf)
    return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
