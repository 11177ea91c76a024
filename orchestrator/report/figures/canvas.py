"""What all figures share: their style, and their files."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import matplotlib
import matplotlib.style
from matplotlib.figure import Figure

from sdgbench.orchestrator.layout.marks import SYMBOLS
from sdgbench.orchestrator.report.anonymous import without_paths
from sdgbench.orchestrator.support import version

COLUMN_INCHES = 3.3  # of a two-column page

_STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.markersize": 3.5,
    "lines.linewidth": 1.3,
    "errorbar.capsize": 2,
    "savefig.dpi": 200,
    "savefig.bbox": "tight",
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,  # a dollar sign in a name is a dollar sign
}


@dataclass(frozen=True)
class Drawing:
    name: str  # its path among the figures, without a suffix
    caption: str
    inches: float  # its width
    pdf: bytes = field(repr=False)
    png: bytes = field(repr=False)


@contextmanager
def styled() -> Iterator[None]:
    """The user's own matplotlibrc has no say: `text.usetex` would run names as TeX."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|constrained_layout")  # of users' names, and seen in the figure itself
        yield


def panels(rows: int, columns: int, width: float, height: float, **shared: Any) -> tuple[Figure, Any]:
    """A figure with rows x columns axes, each of the given size in inches."""
    figure = Figure(figsize=(columns * width, rows * height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)


def short(name: str) -> str:
    """Matplotlib leaves a label that starts with an underscore out of legends. A row's marks are never cut off."""
    bare = name.rstrip(SYMBOLS)
    cut = bare if len(bare) <= 40 else f"{bare[:39]}…"
    return "\N{ZERO WIDTH SPACE}" * name.startswith("_") + cut + name.removeprefix(bare)


def finished(figure: Figure, name: str, caption: str) -> Drawing:
    caption = without_paths(caption)
    made_by = f"sdgbench {version.describe()}"
    figure.savefig(
        pdf := io.BytesIO(), format="pdf", metadata={"CreationDate": None, "Subject": caption, "Creator": made_by}
    )
    figure.savefig(png := io.BytesIO(), format="png", metadata={"Description": caption, "Software": made_by})
    return Drawing(name, caption, figure.get_figwidth(), pdf.getvalue(), png.getvalue())
