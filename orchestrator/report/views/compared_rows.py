"""The views of a sweep's `compare`: the images that the second row fixes and breaks, and the accuracy by class."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

from sdgbench.orchestrator.layout.table import DIFFERENCE, CellLayout
from sdgbench.orchestrator.report import caption
from sdgbench.orchestrator.report.cells import Cell
from sdgbench.orchestrator.report.compared_rows import ComparedRows, Example, Pair, Thumbnails, Transfer
from sdgbench.orchestrator.report.display_table import DisplayCell, DisplayTable, Heading, Panel, signed
from sdgbench.orchestrator.report.shown_runs import shown_runs
from sdgbench.orchestrator.report.statistics import LEAST_SEEDS, Difference, corrected, p_text, paired
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.report.views.names import row_name
from sdgbench.orchestrator.support.wording import plural
from sdgbench.orchestrator.tracking.predictions import ADVICE


@dataclass(frozen=True)
class Picture:
    png: bytes
    label: str
    mistake: str
    origin: str  # its source and target
    path: str


@dataclass(frozen=True)
class Gallery:
    title: str
    pictures: list[Picture]
    caption: str


def images_view(table: Table, compared: ComparedRows) -> DisplayTable:
    first, second = map(table.label, compared.rows)
    nets = [
        {seed: 100 * (pair.fixed - pair.broken) / pair.images for seed, pair in seeds.items()}
        for seeds in compared.pairs.values()
    ]
    tests = corrected([paired(net, dict.fromkeys(net, 0)) for net in nets])
    lines = [
        [*_names(table, transfer), *_counts(table, seeds, test)]
        for (transfer, seeds), test in zip(compared.pairs.items(), tests, strict=True)
    ]
    sentences = _gaps(compared)
    if lines:
        lines += [[*_names(table, transfer), "not stored", *["-"] * 6] for transfer in compared.lacking]
        sentences[:0] = [
            f"An image is fixed if {first} gets it wrong and {second} gets it right, with the same seed, and broken "
            f"in the opposite case. Counts are means over seeds, and {DIFFERENCE} is the gain in points of accuracy.",
            "McNemar's test asks whether one seed's two models differ on these images. Its uncorrected p is given as "
            "a range over seeds. It ignores seed noise, so only the t-test over seeds says whether the methods differ. "
            f"That needs {LEAST_SEEDS} seeds, and is corrected for this table's lines (Benjamini-Hochberg).",
        ]
        sentences.append(caption.conditions(table, spread=False))
    names = "Source", "Target", "Images", "Fixed", "Broken", DIFFERENCE, "p, McNemar", "p, over seeds", "Seeds"
    rows = [list(map(DisplayCell, line)) for line in lines] or [[DisplayCell("-")] * len(names)]
    title = f"{table.layout.title}: images that {second} fixes and breaks against {first}"
    panel = Panel(list(map(Heading, names)), rows, labels=2)
    return DisplayTable(table.layout.sweep, "fixed", title, [panel], " ".join(sentences), _notes(table))


def classes_view(table: Table, compared: ComparedRows) -> DisplayTable | None:
    names = [row_name(table, row) for row in compared.rows]
    headings = [*(Heading(name.text, latex=name.latex) for name in names), Heading(DIFFERENCE)]
    panels: dict[frozenset[tuple[str, str]], Panel] = {}
    for column in table.summary_columns:
        runs = shown_runs(table, [table.rows[compared.rows[0]][column]])
        targets = frozenset((run.record.id, key.domain) for run in runs for key in run.steps)
        if targets not in panels and (found := compared.by_class(table, column)):
            # A column may be a part of its target, such as one severity, and these are of the whole.
            one, *others = {target for _, target in targets}
            over = "mean over targets" if others else f"on {table.layout.headings.get(one, one)}"
            over += f", {column}" if others and len(table.summary_columns) > 1 else ""
            rows = [[DisplayCell(name), *_accuracies(table, seeds)] for name, seeds in found.items()]
            panels[targets] = Panel([Heading(f"Class ({over})"), *headings], rows)
    if not panels:
        return None
    text = (
        "Accuracy (%) on the images of each class. It is a mean over the sources, and over the targets that have the "
        f"class, with the seeds that both rows have. {caption.conditions(table)}"
    )
    title = f"{table.layout.title}: accuracy by class"
    return DisplayTable(table.layout.sweep, "classes", title, list(panels.values()), text, _notes(table))


def galleries(table: Table, compared: ComparedRows, thumbnails: Thumbnails | None) -> list[Gallery]:
    (first, second), found = map(table.label, compared.rows), []
    for verb, mistaken, examples in zip(("fixes", "breaks"), (first, second), compared.examples(), strict=True):
        pngs = thumbnails(examples) if thumbnails else []
        pictures = [_picture(table, each, png) for each, png in zip(examples, pngs, strict=False) if png]
        text = f"A random sample from the first seed. Under each image stand its class and what {mistaken} predicts."
        absent = "The images are not at hand. To see a sample, give the report the same data as the runs, with --data."
        if examples:
            found.append(Gallery(f"Images that {second} {verb}", pictures, text if pictures else absent))
    return found


def _picture(table: Table, example: Example, png: bytes) -> Picture:
    origin = " → ".join(_names(table, Transfer(example.spec.dataset, example.spec.source, example.key.domain)))
    origin += "" if example.set == "test" else f", {example.set}"
    return Picture(png, example.label, example.mistake, origin, example.path or f"image {example.image}")


def _names(table: Table, transfer: Transfer) -> list[str]:
    headings = table.layout.headings
    source = "+".join(headings.get(name, name) for name in transfer.source.split("+"))
    of_dataset = f" ({transfer.dataset})" if len(table.layout.domains) > 1 else ""
    return [source + of_dataset, headings.get(transfer.target, transfer.target)]


def _counts(table: Table, seeds: Mapping[int, Pair], test: Difference) -> list[str]:
    pairs, decimals = seeds.values(), 1 if len(seeds) > 1 else 0
    ends = (p_text(end(pair.p for pair in pairs)) for end in (min, max))
    return [
        f"{fmean(pair.images for pair in pairs):,.0f}",
        f"{fmean(pair.fixed for pair in pairs):,.{decimals}f}",
        f"{fmean(pair.broken for pair in pairs):,.{decimals}f}",
        signed(test.mean or 0, table.layout.style.decimals),
        " to ".join(dict.fromkeys(ends)),
        p_text(test.corrected),
        str(len(seeds)),
    ]


def _accuracies(table: Table, seeds: Mapping[int, tuple[float, float]]) -> list[DisplayCell]:
    style = table.layout.style
    first, second = (
        Cell(CellLayout("", ""), "measured", {seed: both[side] for seed, both in seeds.items()}, style=style)
        for side in (0, 1)
    )
    difference = signed((second.mean or 0) - (first.mean or 0), style.decimals)
    return list(map(DisplayCell, [first.text, second.text, difference]))


def _gaps(compared: ComparedRows) -> list[str]:
    if not (compared.pairs or compared.lacking):
        return [f"{' and '.join(compared.rows)} have no source and seed for which both have results."]
    reasons = list(compared.lacking.values())
    pairs = "pair of a source and a target", "pairs of a source and a target"
    sentences = [f"For {plural(reasons.count(each), *pairs)}, {each}." for each in dict.fromkeys(reasons)]
    return [*sentences, ADVICE] if sentences else []


def _notes(table: Table) -> str:
    return " ".join(caption.footnotes(table))
