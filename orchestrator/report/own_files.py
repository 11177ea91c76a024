"""Telling an earlier report's files from the user's, since `--out` may be a paper's folder with a `main.tex` in it."""

import re
from pathlib import Path

_SIGNATURE = re.compile(
    rb"Made by sdgbench .*\n\Z"  # LaTeX, Markdown and text
    rb"|\A.*,sdgbench\r?\n"  # the last heading of a CSV
    rb"|/Creator \(sdgbench |Software\0sdgbench "  # PDF and PNG
    rb"|<title>sdgbench report</title>"
)
# Reports of 0.1.0 have no signature, but these never come alone.
_TOGETHER = ((".md", ".tex"), (".csv", ".md", ".tex"), (".pdf", ".png", ".txt"))
_FRAMES = ("cells.parquet", "comparisons.parquet", "runs.parquet")


def is_users(path: Path) -> bool:
    """Whether a file lies there that no report wrote."""
    if not path.is_file():
        return False
    if path.name in _FRAMES:
        return not all(path.with_name(name).is_file() for name in _FRAMES)
    kinds = next((each for each in _TOGETHER if path.suffix in each), ())
    if kinds and all(path.with_suffix(kind).is_file() for kind in kinds):
        return False
    return not _SIGNATURE.search(path.read_bytes())
