"""Figures of what runs stored besides their scores."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from PIL import Image

from sdgbench.orchestrator.evaluation.exhibits import LOW_PASS_RADII
from sdgbench.orchestrator.layout.table import FigureLayout
from sdgbench.orchestrator.report.figures.canvas import panels, short
from sdgbench.orchestrator.support.wording import plural

_TREATMENTS = {
    "route-statistics": {"O": "O", "I": "I", "F": "F", "IF": "IF"},
    "mixpatch-statistics": {"O": "O", "MixPatch": "F (per patch)"},
    "dsu-statistics": {"O": "Origin", "DSU": "DSU", "MixPatch": "MixPatch (per patch)"},
}
_DASHES = ("-", "--", ":", "-.")  # since the lines mostly lie on each other
_CENTRED: dict[str, Any] = {"ha": "center", "va": "center", "size": 7}
_MOST_CLASSES_NAMED = 20
_PICTURE_ROWS = 5  # of a stage's picture: the source, then four draws
_STAGES_SHOWN = 10


@dataclass(frozen=True)
class Found:
    """One run's artifacts."""

    row: str
    source: str
    files: dict[str, bytes]

    @property
    def first(self) -> tuple[str, Any]:
        """The heading and the arrays of its first, or only, exhibit."""
        heading = next(iter(self.files))
        return heading, self.arrays(heading)

    def arrays(self, heading: str) -> Any:
        return np.load(io.BytesIO(self.files[heading]), allow_pickle=False)


def statistics(layout: FigureLayout, runs: list[Found]) -> tuple[Figure, str]:
    figure, axes = panels(len(runs), 2, 3.5, 2.3)
    for row, run in zip(axes, runs, strict=True):
        arrays = run.first[1]
        for ax, number, name in zip(row, (0, 1), ("(a) Means", "(b) Variances"), strict=True):
            for (key, label), dashes in zip(_TREATMENTS[layout.kind].items(), _DASHES, strict=False):
                mean, spread = arrays[key][number].mean(axis=0), arrays[key][number].std(axis=0)
                (line,) = ax.plot(mean, linewidth=0.9, linestyle=dashes, label=label)
                colours = {"facecolor": (line.get_color(), 0.12), "edgecolor": (line.get_color(), 0.6)}
                ax.fill_between(range(len(mean)), mean - spread, mean + spread, linewidth=0.4, **colours)
            ax.set(xlabel="Channel", title=name + f": {short(run.row)}, {short(run.source)}" * (len(runs) > 1))
        row[1].legend()
    names = ", ".join(dict.fromkeys(f"{run.row} trained on {run.source}" for run in runs))
    return figure, (
        f"The mean (a) and variance (b) of each channel of the first position's map, for {arrays['O'].shape[1]} of the "
        "source's validation images. Lines are means over images, or over patches, and bands one standard deviation. "
        f"The network is {names}; the paper's Fig. 1 takes it before fine-tuning."
    )


def low_frequency(layout: FigureLayout, runs: list[Found]) -> tuple[Figure, str]:
    rows, sources = (list(dict.fromkeys(getattr(run, name) for run in runs)) for name in ("row", "source"))
    figure, axes = panels(len(rows), len(sources), 1.9 if len(sources) > 1 else 3.4, 1.8, sharey=True)
    for run in runs:
        ax, points = axes[rows.index(run.row), sources.index(run.source)], run.first[1]["points"]
        for radius, scores in zip(LOW_PASS_RADII, points.T[1:], strict=True):
            ax.plot(points[:, 0], scores, marker="o", label=f"r = {radius}")
        ax.set(title=f"{short(run.row)}, {short(run.source)}", xlabel="Step")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    for ax in axes[:, 0]:
        ax.set_ylabel("Accuracy (%)")
    return figure, "Accuracy on the source's validation images, with only the frequencies below r cycles per image."


def confusion(layout: FigureLayout, runs: list[Found]) -> tuple[Figure, str]:
    figure, axes = panels(1, len(runs), 3.4, 3.1)
    sizes, has_empty = [], False
    for ax, run in zip(axes[0], runs, strict=True):
        target, arrays = run.first
        counts = arrays["counts"]
        totals = counts.sum(axis=1, keepdims=True)
        shares = 100 * counts / np.where(totals > 0, totals, np.nan)
        has_empty |= not totals.all()
        colours = colormaps["viridis"].with_extremes(bad="0.85")
        image = ax.imshow(shares, vmin=0, vmax=100, cmap=colours, interpolation="nearest")
        sizes.append(f"{plural(int(counts.sum()), 'image')} of {target}")
        title = f"{short(run.row)}, {short(run.source)} → {short(target)}: {100 * counts.trace() / counts.sum():.1f}%"
        ax.set(title=title, xlabel="Predicted", ylabel="True")
        if len(layout.classes) <= _MOST_CLASSES_NAMED:
            names = [short(name) for name in layout.classes]
            ax.set_xticks(range(len(names)), names, rotation=45, ha="right")
            ax.set_yticks(range(len(names)), names)
            for (y, x), share in np.ndenumerate(shares):
                if not np.isnan(share):
                    ax.text(x, y, f"{share:.0f}", **_CENTRED, color="black" if share > 60 else "white")
            for y in np.flatnonzero(totals == 0):
                ax.text((len(names) - 1) / 2, y, "no images", **_CENTRED)
    figure.colorbar(image, ax=axes[0], shrink=0.7, label="% of the true class")
    rows = "A grey row is a class with no images. Each other row" if has_empty else "Each row"
    return figure, f"Predictions on {' and '.join(dict.fromkeys(sizes))}. {rows} sums to 100."


def grad_cam(layout: FigureLayout, runs: list[Found]) -> tuple[Figure, str]:
    """A block of lines for each source, since a domain shows another image as a source than as a target."""
    rows, labels = list(dict.fromkeys(run.row for run in runs)), []
    lines = list(dict.fromkeys((run.source, domain) for run in runs for domain in run.files))
    several = len({run.source for run in runs}) > 1
    figure, axes = panels(len(lines), 1 + len(rows), 1.05, 1.1)
    for line, (source, domain) in zip(axes, lines, strict=True):
        for run in (run for run in runs if run.source == source):
            arrays = run.arrays(domain)
            heat = Image.fromarray(arrays["heat"]).resize(arrays["image"].shape[1::-1], Image.Resampling.BILINEAR)
            overlay = 0.55 * arrays["image"] + 0.45 * colormaps["jet"](np.asarray(heat))[..., :3]
            line[1 + rows.index(run.row)].imshow(overlay.clip(0, 1))
        line[0].imshow(arrays["image"])
        line[0].set_ylabel(short(domain) + (" (source)" if domain == source else f"\nfrom {short(source)}" * several))
        labels.append(layout.classes[int(arrays["label"])])
    for ax, title in zip(axes[0], ["Image", *map(short, rows)], strict=True):
        ax.set_title(title)
    _unframe(axes)
    shown = ", ".join(dict.fromkeys(labels))
    return figure, (
        f"Grad-CAM at {arrays['position']} for the true class ({shown}); red is strongest. "
        "Each domain's image is its first, and was not picked."
    )


def features(layout: FigureLayout, runs: list[Found]) -> tuple[Figure, str]:
    figure, axes = panels(1, len(runs), 3.4, 3.3)
    for ax, run in zip(axes[0], runs, strict=True):
        target, arrays = run.first
        for origin, (name, marker) in enumerate([(run.source, "o"), (target, "x")]):
            chosen = arrays["origins"] == origin
            colours = colormaps["tab10"](arrays["labels"][chosen] % 10)
            ax.scatter(*arrays["places"][chosen].T, s=9, c=colours, marker=marker, alpha=0.75, linewidths=0.7 * origin)
            ax.scatter([], [], s=12, c="black", marker=marker, linewidths=0.7, label=short(name))
        ax.set_title(short(run.row))
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2)
    _unframe(axes)
    return (
        figure,
        "t-SNE of what the classifier reads, for the source's validation images and a target's. Colours are classes.",
    )


def generated(layout: FigureLayout, runs: list[Found]) -> tuple[Figure, str]:
    count = min(max(len(run.files) for run in runs), _STAGES_SHOWN)
    figure, axes = panels(1, len(runs), 3.6, 0.5 + 0.28 * (1 + count))
    for ax, run in zip(axes[0], runs, strict=True):
        every = list(run.files)
        stages = [every[index] for index in np.unique(np.linspace(0, len(every) - 1, count).round().astype(int))]
        strips = [np.split(np.asarray(Image.open(io.BytesIO(run.files[stage]))), _PICTURE_ROWS) for stage in stages]
        ax.imshow(np.concatenate([strips[0][0], *(strip[1] for strip in strips)]), interpolation="nearest")
        _unframe(np.array([ax]))
        middles = (np.arange(1 + len(stages)) + 0.5) * len(strips[0][0])
        ax.set_yticks(middles, [short(run.source), *(f"k = {stage}" for stage in stages)])
        ax.set_title(short(run.row))
    return figure, "Source images, and one draw of what the k-th generator makes of them."


def _unframe(axes: Any) -> None:
    for ax in axes.flat:
        ax.set(xticks=[], yticks=[])
        ax.spines[:].set_visible(False)
