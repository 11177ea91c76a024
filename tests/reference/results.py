"""Fills the manual's tables of results from `results/`: `make reference`.

A table stands between `<!-- from results/: FILE -->` and `<!-- end -->`, where FILE is its Markdown file in a report.
Rows and columns without a run are left out. A bundle is named as its table's file is: `SWEEP`, or `SWEEP@SCALE`.
"""

import re
import tempfile
from pathlib import Path

import yaml

import sdgbench

ROOT = Path(__file__).parents[2]
BUNDLES = sorted((ROOT / "results").iterdir())
_PAGES = ["README.md", "docs/results.md"]
_TABLE = re.compile(r"(<!-- from results/: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
_WITHOUT_RUNS = re.compile(r"\|[^|]*(\| *(missing|[\d.]+†) *)+\|")


def filled_pages(store: Path, out: Path) -> dict[Path, str]:
    """`store` holds the bundles."""
    (example,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    by_scale = {"": [yaml.safe_load(example) | {"name": "readme"}]}
    for bundle in BUNDLES:
        sweep, _, scale = bundle.name.partition("@")
        by_scale.setdefault(scale, []).append(sweep)
    for scale, sweeps in by_scale.items():
        sdgbench.report(sweeps, scale=scale or None, store=store, out=out)

    def table(match: re.Match[str]) -> str:
        lines = [line for line in (out / match[2]).read_text().splitlines() if line.startswith("|")]
        rows = [line.split("|") for line in lines if not _WITHOUT_RUNS.fullmatch(line)]
        columns = [cells for cells in zip(*rows, strict=True) if {cell.strip() for cell in cells[2:]} != {"missing"}]
        lines = ["|".join(cells) for cells in zip(*columns, strict=True)]
        return "\n".join([match[1], *lines, "", match[3]])

    return {ROOT / page: _TABLE.sub(table, (ROOT / page).read_text()) for page in _PAGES}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sdgbench.merge(BUNDLES, store=Path(folder, "store"))
        for path, text in filled_pages(Path(folder, "store"), Path(folder, "report")).items():
            path.write_text(text)
