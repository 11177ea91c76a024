import csv
import io
import shutil
import tempfile
import tracemalloc
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import sdgbench
from sdgbench import ImageFiles, InputError
from sdgbench.orchestrator.benchmarks.folder import Folder
from sdgbench.orchestrator.benchmarks.manifest import Manifest
from sdgbench.orchestrator.benchmarks.pacs import PACS
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.loop import train
from tests import miniature
from tests.support import in_process

HEADER = ["path", "domain", "label"]
ROWS = [[f"{d}/{c}/{n}.png", d, c] for d, c, n in product(["day", "night"], ["möwe, grau", "owl", "tit"], range(3))]


@pytest.fixture(scope="module")
def birds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("birds")
    for path, _, _ in ROWS:
        miniature.image(folder / path, (24, 20) if path.startswith("day") else (20, 24))
    return folder


def saved(folder, rows, name="images.csv", start="", **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    (folder / name).unlink(missing_ok=True)
    (folder / name).write_bytes((start + text.getvalue()).encode())
    return folder / name


def content(benchmark):
    return list(benchmark.classes), {name: benchmark.read(None, name).fingerprints() for name in benchmark.domains}


def ids(file, **settings):
    sweep = {"benchmark": {"name": "manifest", "path": file, **settings}, "method": "erm"}
    return [run.spec.id for run in make_plan([sweep]).runs]


@given(
    rows=st.permutations(ROWS),
    columns=st.permutations(range(4)),
    separator=st.sampled_from(",;\t"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    start=st.sampled_from(["", "\ufeff", "\ufeffsep=;\r\n", "My birds\n\n"]),
    spelling=st.sampled_from([str, str.upper, " {} ".format]),
    drive=st.sampled_from([None, "", ".\\", "C:\\Users\\me\\birds\\", "\\\\server\\share\\"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_however_it_is_saved_it_is_the_folder_and_gives_the_same_runs(
    birds, rows, columns, separator, ending, start, spelling, drive, quoting
):
    body = [[p if drive is None else drive + p.replace("/", "\\"), spelling(d), spelling(c), "x"] for p, d, c in rows]
    table = [[row[k] for k in columns] for row in [[*map(spelling, HEADER), "note"], *body]]
    table = [*table[:5], [], [""] * 4, table[0], *table[5:], []]
    file = saved(birds, table, "copy (1).csv", start, delimiter=separator, lineterminator=ending, quoting=quoting)
    assert content(Manifest(path=file)) == content(Folder(path=birds))
    assert ids(file) == ids(saved(birds, [HEADER, *ROWS]))


def test_other_rows_are_other_runs_and_another_place_is_not(birds, tmp_path):
    clean = ids(saved(birds, [HEADER, *ROWS]))
    assert ids(saved(tmp_path, [HEADER, *ROWS]), root=birds) == clean
    assert ids(saved(tmp_path, [HEADER, *([birds / path, *rest] for path, *rest in ROWS)])) == clean
    relabelled = [HEADER, [*ROWS[0][:2], "owl"], *ROWS[1:]]
    assert set(ids(saved(birds, relabelled))).isdisjoint(clean)
    assert ids(saved(birds, relabelled), label="birds") == ids(saved(birds, [HEADER, *ROWS]), label="birds")


@pytest.mark.parametrize(
    ("splits", "expected"),
    [
        ("train val test", {"train": "0", "val": "1", "test": "2"}),
        ("Training VALIDATION train", {"train": "02", "val": "1", "test": "012"}),
        ("train test train", {"train": "0", "val": "2", "test": "1"}),
        ("test val test", {"test": "02"}),
    ],
)
def test_splits(birds, splits, expected):
    rows = [[*row, splits.split()[n % 3] if row[1] == "day" else ""] for n, row in enumerate(ROWS)]
    benchmark = Manifest(path=saved(birds, [[*HEADER, "split"], *rows]))
    sets = benchmark.read(None, "day").sets
    assert {part: "".join(s.path(k).stem for k in range(len(s))) for part, s in sets.items()} == {
        part: numbers * 3 for part, numbers in expected.items()
    }
    assert ("day" in benchmark.sources) == ("train" in expected)


def test_whole_numbers_are_classes_in_the_order_of_their_values(birds):
    numbers = {"möwe, grau": "10", "owl": "2.0", "tit": "0"}
    assert Manifest(path=saved(birds, [HEADER, *([p, d, numbers[c]] for p, d, c in ROWS)])).classes == ["0", "2", "10"]


def test_labels_that_are_equal_as_numbers_are_one_class(birds):
    spellings = {
        "möwe, grau": ["1", "0\N{FULLWIDTH DIGIT ONE}", "1.00"],
        "owl": ["0.5", ".50", "0,5"],
        "tit": ["1e+01", "1.0E+01", "+10.0"],
    }
    benchmark = Manifest(path=saved(birds, [HEADER, *([p, d, spellings[c][int(p[-5])]] for p, d, c in ROWS)]))
    assert benchmark.classes[1:] == ["1", "10"]
    assert benchmark.read(None, "day").sets["test"].labels.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]


NAMES = st.one_of(
    st.integers(-3, 120).map(str), st.sampled_from(["007", "2.0", "0.25", "1e2"]), st.text("aZ_é1 -", min_size=1)
).filter(lambda name: name.strip(" -") and len(name) < 20)


@given(classes=st.lists(NAMES, min_size=2, max_size=4), level=st.sampled_from([1, 2]))
@example(classes=["2", "10"], level=1)
@example(classes=["a  b", "a a", " z"], level=2)
def test_whatever_the_classes_are_called_a_folder_is_its_manifest(classes, level):
    """Equal fingerprints mean the same images with the same labels in the same order, and so the same scores."""

    def read(cls, **settings):
        try:
            return content(cls(**settings))
        except InputError as error:
            return str(error)

    with tempfile.TemporaryDirectory() as folder:
        root, rows = Path(folder), []
        for domain, name, (site, file) in product(["day", "night"], set(classes), ["b0", "a1", "aZ"]):
            rows.append([path := Path(domain, site if level == 2 else "", name, f"{file}.png"), domain, name])
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(str(path))
        as_folder, listed = (
            read(Folder, path=root, class_level=level),
            read(Manifest, path=saved(root, [HEADER, *rows])),
        )
    # Two folders for one class are refused, and so is a single class.
    assert as_folder == listed or "could both be" in as_folder or "only one class" in listed


def test_a_target_may_have_one_image_of_each_class(birds, tmp_path, cache):
    few = shutil.copytree(birds, tmp_path / "few")
    for path in few.glob("night/*/[12].png"):
        path.unlink()
    file = saved(few, [HEADER, *(row for row in ROWS if (few / row[0]).exists())])
    short = {"scale": "smoke", "image_size": 16, "batch_size": 4}
    for benchmark in ({"name": "folder", "path": few}, {"name": "manifest", "path": file}):
        assert round(scores(benchmark, cache, source="day", **short)["accuracy_32/night"]) in (0, 33, 67, 100)
        with pytest.raises(InputError, match=r"one image of each class.*can only be a target"):
            scores(benchmark, cache, source="night", **short)


def test_one_long_path_takes_no_room_in_other_rows(tmp_path):
    rows = [[f"{n}.png", ["day", "night"][n % 2], ["owl", "tit"][n % 4 // 2]] for n in range(5000)]
    peaks = []
    for name in ("short", "long/" * 800 + "a"):
        file = saved(tmp_path, [HEADER, *rows, [name, "day", "owl"]], f"{len(name)}.csv")
        tracemalloc.start()
        Manifest(path=file)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["file", "domain", "label"], *ROWS], "lacks path"),
        ([[*HEADER, "Label"], *ROWS], "two columns are called label"),
        ([HEADER], "lists no images"),
        ([HEADER, [], *ROWS, ["x.png", "day", ""]], "line 21: the label is empty"),
        ([HEADER, *ROWS, ["x.png", "day", "#N/A"]], "line 20: the label is #N/A"),
        ([HEADER, *ROWS, ["x.png", "day", "owl"]], "line 20: there is no file .*x.png"),
        ([HEADER, *ROWS, ["x", "y.png", "day", "owl"]], "line 20: this row has more cells"),
        ([HEADER, *ROWS, ["./day/owl/0.png", "night", "owl"]], "lines 5 and 20: day/owl/0.png is listed twice"),
        ([HEADER, *ROWS, ["x.png", "day.", "owl"]], "the domains 'day' and 'day.'"),
        ([HEADER, *ROWS, ["x.png", "day", "NA"]], "line 20: the label is NA"),
        ([HEADER, *ROWS, ["x.png", "NA", "owl"]], "line 20: the domain is NA.*write it as Na"),
        *(
            ([HEADER, ["a", "day", "1"], ["b", "day", gap], ["c", "night", "2"]], f"line 3: the label is {gap}")
            for gap in ("NA", "na", "None", ".")
        ),
        ([HEADER, *([path.removesuffix(".png"), *rest] for path, *rest in ROWS)], "line 2: .* But 0.png exists"),
        ([HEADER, *ROWS, ["day/owl/02", "day", "owl"]], "But 2.png exists"),
        ([HEADER, *ROWS, ["day/owl/1.jpg", "day", "owl"]], "But 1.png exists"),
        ([HEADER, *ROWS, ["x" * 4000, "day", "owl"]], "line 20: there is no file"),
        ([HEADER, *ROWS, ["a", "day", "owl\u200b"]], "invisible character"),
        ([HEADER, *ROWS[:9]], "two or more domains"),
        ([HEADER, *ROWS, ["x.png", "Avg", "owl"]], "is taken"),
        ([HEADER, *ROWS[:-3], ["x.png", "night", "tits"]], "same name in every domain"),
        ([[*HEADER, "set"], *([*row, "test"] for row in ROWS)], "'set' seems to hold splits"),
        ([[*HEADER, "split"], [*ROWS[0], "tset"]], "line 2: unknown split 'tset'. Did you mean 'test'"),
        ([[*HEADER, "split"], [*ROWS[0], "test"], *ROWS[1:]], "line 3: the split is empty"),
    ],
)
def test_bad_rows_are_named(birds, rows, message):
    with pytest.raises(InputError, match=message):
        Manifest(path=saved(birds, rows)).read(None, "day")


def test_text_that_is_not_utf_8_and_open_quotes_are_refused(tmp_path):
    for text, message in {
        b"path,domain,label\nm\xf6we.png,a,b": "CSV UTF-8",
        b'path,domain,label\n"a,b,c\n': "line 2",
    }.items():
        (tmp_path / "images.csv").write_bytes(text)
        with pytest.raises(InputError, match=message):
            Manifest(path=tmp_path / "images.csv")


def test_a_domain_may_lack_a_class_which_is_named(birds, tmp_path):
    file = saved(birds, [HEADER, *ROWS[:-3]])
    assert (
        "night has no images of the class 'tit'."
        in in_process("data", "check", "manifest", "--data", file, cwd=birds, status=0).stdout
    )
    shutil.rmtree(shutil.copytree(birds, tmp_path / "birds") / "night/tit")
    assert content(Folder(path=tmp_path / "birds")) == content(Manifest(path=file))

    lonely = Manifest(path=saved(birds, [HEADER, *ROWS[:-6]]))
    with pytest.raises(InputError, match="can only be a target"):
        lonely.training_set(lonely.read(None, "night"), 0)


def scores(benchmark, cache, limit=np.inf, **settings):
    (run,) = make_plan([{"benchmark": benchmark, "method": "erm", "backbone": "convnet", **settings}]).runs
    *_, last = train(run, WorkerConfig(None, Cache(cache, limit)))
    return {key: value for key, value in last.metrics.items() if not key.startswith("speed/")}


def test_a_plugins_files_and_a_streamed_manifest_train_as_the_folder_does(birds, cache):
    class Listed(sdgbench.Benchmark):
        name, title, needs_data = "listed", "Listed", False
        domains, sources, classes = {"day": "day", "night": "night"}, {"day": 6}, ("gull", "owl", "tit")
        recipe, scales = Folder.recipe, Folder.scales

        def read(self, data, domain):
            paths = [birds / path for path, own, _ in ROWS if own == domain]
            images = ImageFiles.listed([0, 0, 0, 1, 1, 1, 2, 2, 2], paths)
            parts = {"train": [0, 1, 3, 4, 6, 7], "val": [2, 5, 8], "test": range(9)}
            return sdgbench.Domain({name: images.subset(list(part)) for name, part in parts.items()}, "files")

    assert content(Listed())[1] == content(Folder(path=birds))[1]
    with pytest.raises(InputError, match="class number from 0 for each of its 1 paths"):
        ImageFiles.listed(["owl"], [birds / ROWS[0][0]])
    short = {"source": "day", "scale": "smoke", "image_size": 16, "batch_size": 4}
    streamed = scores({"name": "manifest", "path": saved(birds, [HEADER, *ROWS])}, cache, limit=0, **short)
    assert streamed == scores({"name": "folder", "path": birds}, cache, **short)


@pytest.mark.slow
def test_pacs_as_a_manifest_gives_the_scores_of_pacs_as_a_folder(real_data, tmp_path, cache):
    root = PACS().read(real_data, "photo").sets["test"].root.parent
    rows = [[path, *path.parts[-3:-1]] for path in root.glob("*/*/*.*")]
    benchmarks = {"name": "manifest", "path": saved(tmp_path, [HEADER, *rows])}, {"name": "folder", "path": root}
    short = {"source": "photo", "image_size": 16, "steps": 20, "batch_size": 32, "lr": 0.05, "evaluations": 1}
    short["eval_images"] = 500
    listed, sorted_into_folders = (scores(benchmark, cache, **short) for benchmark in benchmarks)
    assert listed == sorted_into_folders
    assert listed["accuracy_500/source_val"] > 25
