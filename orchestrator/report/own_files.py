"""Telling an earlier report's files from the user's, since `--out` may be a paper's folder with a `main.tex` in it."""

import re
from pathlib import Path

_SIGNATURE = re.compile(
    rb"Made by sdgbench .*\n\Z"  # LaTeX, Markdown and text
    rb"|\A.*,sdgbench\r?\n"  # the last heading of a CSV
    rb"|/Creator \(sdgbench |Software\0sdgbench "  # PDF and PNG
    rb"|<title>sdgbench report</title>"
)
# Reports of 0.1.0 have no signature. Their tables are known by the LaTeX, and their figures by the three files.
_UNSIGNED_TABLE = re.compile(rb"\\begin\{table\*?\}\[htbp\]\n\\centering\n")
_TABLE, _FIGURE = (".csv", ".md", ".tex"), (".pdf", ".png", ".txt")
_FRAMES = ("cells.parquet", "comparisons.parquet", "runs.parquet")


def is_users(path: Path) -> bool:
    """Whether a file lies there that no report wrote."""
    if not path.is_file():
        return False
    if path.name in _FRAMES:
        return not all(path.with_name(name).is_file() for name in _FRAMES)
    if path.suffix in _FIGURE and all(path.with_suffix(kind).is_file() for kind in _FIGURE):
        return False
    latex = path.with_suffix(".tex")
    is_pair = path.suffix in _TABLE and latex.is_file() and path.with_suffix(".md").is_file()
    if is_pair and _UNSIGNED_TABLE.match(latex.read_bytes()):
        return False
    return not _SIGNATURE.search(path.read_bytes())
