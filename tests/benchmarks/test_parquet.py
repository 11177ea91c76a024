"""Manifests in Parquet, most of them written by Hugging Face's `datasets`."""

import os
import shutil
import socket
import tempfile
import tracemalloc
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sdgbench import InputError
from sdgbench.orchestrator.benchmarks.folder import Folder
from sdgbench.orchestrator.benchmarks.manifest import Manifest
from sdgbench.orchestrator.benchmarks.pacs import PACS
from sdgbench.orchestrator.data import digests
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.data.framing import Framing
from sdgbench.orchestrator.evaluation.accuracy import Predictions
from sdgbench.orchestrator.evaluation.prediction_files import decode, encode
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.training.inputs import Dataset
from tests import miniature
from tests.benchmarks.test_manifest import content, ids, scores
from tests.support import in_process

with mock.patch.dict(os.environ, HF_DATASETS_OFFLINE="1"):
    import datasets

CLASSES = ["wren", "Owl", "tit"]  # not in the order of their names
POOLS = []  # Arrow crashes if a pool goes before its buffers
SHORT = {"source": "day", "scale": "smoke", "image_size": 16, "batch_size": 4}


@pytest.fixture(scope="module", autouse=True)
def offline():
    datasets.disable_progress_bars()
    with mock.patch.object(socket.socket, "connect") as connect, mock.patch("socket.getaddrinfo") as look_up:
        yield
    assert not connect.called
    assert not look_up.called


@pytest.fixture(scope="module")
def birds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("birds")
    for domain, name, number in product(["day", "night"], CLASSES, range(3)):
        miniature.image(folder / domain / name / f"{number}.png", (24, 20) if domain == "day" else (20, 24))
    return folder


def rows_of(folder, classes=CLASSES):
    """As `datasets` embeds a folder: it keeps only the last part of each path."""
    return [
        {
            "image": {"bytes": path.read_bytes(), "path": path.name},
            "domain": path.parts[-3],
            "label": classes.index(path.parts[-2]),
        }
        for path in sorted(folder.glob("*/*/*.*"))
    ]


@pytest.fixture
def rows(birds):
    return rows_of(birds)


def written(file, rows, classes=CLASSES, group=4):
    features = {"image": datasets.Image(), "label": datasets.ClassLabel(names=classes)}
    features = {name: features.get(name, datasets.Value("string")) for name in rows[0]}
    file.parent.mkdir(parents=True, exist_ok=True)
    datasets.Dataset.from_list(rows, datasets.Features(features)).to_parquet(file, batch_size=group)
    return file


def sharded(folder, rows, count=2, **options):
    for number, part in enumerate(np.array_split(rows, count)):
        written(folder / f"data/train-{number:05}-of-{count:05}.parquet", list(part), **options)
    return folder


@settings(max_examples=8)
@given(order=st.permutations(range(18)), count=st.integers(1, 4), group=st.integers(1, 20))
def test_however_it_is_sharded_it_is_the_folder_and_gives_the_same_runs(birds, order, count, group):
    rows = np.array(rows_of(birds))[order].tolist()
    with tempfile.TemporaryDirectory() as folder:
        hub = sharded(Path(folder, "hub"), rows, count, group=group)
        assert content(Manifest(path=hub)) == content(Folder(path=birds))
        assert ids(hub) == ids(written(Path(folder, "one.parquet"), rows))


@pytest.mark.parametrize(("protocol", "limit"), [("own", 0), ("domainbed", np.inf)])
def test_it_gives_the_scores_of_the_folder(birds, rows, tmp_path, cache, protocol, limit):
    hub = {"name": "manifest", "path": sharded(tmp_path / "hub", rows[::-1]), "protocol": protocol}
    folder = {"name": "folder", "path": birds, "protocol": protocol}
    assert scores(hub, tmp_path / "cache", limit, **SHORT) == scores(folder, cache, **SHORT)


@pytest.mark.slow
def test_pacs_as_parquet_gives_the_scores_of_pacs_as_a_folder(real_data, tmp_path, cache):
    root = PACS().read(real_data, "photo").sets["test"].root.parent
    hub = sharded(tmp_path / "hub", rows_of(root, miniature.PACS_CLASSES), 3, classes=miniature.PACS_CLASSES, group=100)
    short = {"source": "photo", "image_size": 16, "steps": 20, "batch_size": 32, "lr": 0.05, "evaluations": 1}
    short["eval_images"] = 500
    embedded = scores({"name": "manifest", "path": hub}, tmp_path / "cache", **short)
    assert embedded == scores({"name": "folder", "path": root}, cache, **short)
    assert embedded["accuracy_500/source_val"] > 25


def test_ten_times_the_images_take_less_than_half_as_much_memory_again(rows, tmp_path):
    def peak(copies):
        # Decoders ignore what follows a PNG's end.
        many = [
            row | {"image": {"bytes": row["image"]["bytes"] + os.urandom(100_000), "path": None}}
            for row in rows * copies
        ]
        file = written(tmp_path / f"{copies}.parquet", many, group=18)
        usual = pa.default_memory_pool()
        POOLS.append(pool := pa.proxy_memory_pool(usual))
        pa.set_memory_pool(pool)
        tracemalloc.start()
        try:
            benchmark = Manifest(path=file)
            for name in benchmark.domains:
                Cache(tmp_path / "cache", 0).prepare(benchmark.read(None, name).sets["test"], Framing(8, 8))
            return tracemalloc.get_traced_memory()[1] + pool.max_memory()
        finally:
            tracemalloc.stop()
            pa.set_memory_pool(usual)

    peak(1)  # imports and caches are not counted
    assert peak(20) < 1.5 * peak(2)


def test_paths_and_other_column_names(birds, tmp_path):
    paths = sorted(birds.glob("*/*/*"))
    frame = pd.DataFrame(
        {"File": [str(path.relative_to(birds)) for path in paths], "label": 7}
        | {"site": pd.Categorical(path.parts[-3] for path in paths), "bird": [path.parts[-2] for path in paths]}
    )
    named = {"root": str(birds), "image_column": "File", "domain_column": "site", "label_column": "bird"}
    frame.to_parquet(tmp_path / "paths.parquet")
    frame.to_csv(tmp_path / "paths.csv")
    frame.assign(File=[path.read_bytes() for path in paths]).to_parquet(tmp_path / "bytes.parquet")
    for name in ("paths.parquet", "paths.csv", "bytes.parquet"):
        assert content(Manifest(path=tmp_path / name, **named)) == content(Folder(path=birds))
    assert ids(tmp_path / "paths.parquet", **named) == ids(tmp_path / "paths.csv", **named)


def test_two_columns_of_labels_never_share_runs(rows, tmp_path):
    file = written(tmp_path / "a.parquet", [row | {"guess": CLASSES[row["label"] - 1]} for row in rows])
    assert set(ids(file)).isdisjoint(ids(file, label_column="guess"))
    benchmark = {"name": "manifest", "path": file, "label": "birds"}
    sweeps = [{"name": c, "benchmark": benchmark | {"label_column": c}, "method": "erm"} for c in ("label", "guess")]
    with pytest.raises(InputError, match="label_column label and guess are both the dataset manifest:birds"):
        make_plan(sweeps)


def test_images_that_datasets_only_names_or_encodes_itself(birds, rows, tmp_path):
    paths = sorted(birds.glob("*/*/*"))
    named = written(tmp_path / "a.parquet", [row | {"image": str(p)} for row, p in zip(rows, paths, strict=True)])
    assert content(Manifest(path=named)) == content(Folder(path=birds))

    grey = [row | {"image": np.full((4, 4, 3), number, np.uint8)} for number, row in enumerate(rows)]
    images = Manifest(path=written(tmp_path / "b.parquet", grey)).read(None, "night").sets["test"]
    assert [images.open(index).getpixel((0, 0))[0] for index in range(9)] == list(range(9, 18))


def test_predictions_name_an_image_without_a_file_name_by_its_shard_and_row(rows, tmp_path):
    def paths(path):
        images = Manifest(path=path).read(None, "night").sets["test"]
        found = Predictions(images.labels, images.labels, np.ones(len(images)))
        return decode(encode(1, CLASSES, {"test": (images, found)})).rows["path"].tolist()

    assert paths(written(tmp_path / "named.parquet", rows)) == [
        f"night/{name}/{number}.png" for name in sorted(CLASSES) for number in range(3)
    ]
    nameless = [row | {"image": row["image"] | {"path": None}} for row in rows]
    assert paths(written(tmp_path / "one.parquet", nameless)) == [f"one.parquet, row {row}" for row in range(9, 18)]
    assert paths(sharded(tmp_path / "hub", nameless))[-1] == "data/train-00001-of-00002.parquet, row 8"


def test_splits_come_from_a_column_or_else_from_the_shards_names(rows, tmp_path):
    for number, split in enumerate(["train", "validation", "test"]):
        written(tmp_path / f"hub/data/{split}-00000-of-00001.parquet", rows[number::3])
        marked = [row | {"set": split} for row in rows[number::3]]
        written(tmp_path / f"column/{['test', 'train', 'val'][number]}.parquet", marked)
    for benchmark in (Manifest(path=tmp_path / "hub"), Manifest(path=tmp_path / "column", split_column="set")):
        sets = benchmark.read(None, "day").sets
        found = {part: {name[-5:] for name in images.names.tolist()} for part, images in sets.items()}
        assert found == {"train": {b"0.png"}, "val": {b"1.png"}, "test": {b"2.png"}}
    with pytest.raises(InputError, match=r"'set' seems to hold splits.*split_column"):
        Manifest(path=tmp_path / "column")


def test_a_targets_copy_of_a_training_image_is_left_out_and_listed(rows, tmp_path):
    rows[16]["image"]["bytes"] = rows[0]["image"]["bytes"]
    hub = sharded(tmp_path / "hub", rows)
    (run,) = make_plan([{"benchmark": {"name": "manifest", "path": hub}, "method": "erm", **SHORT}]).runs
    assert Dataset(run.spec.benchmark, None).whole_size(run.spec, "night") == 8
    said = in_process("data", "check", "manifest", "--data", hub, cwd=tmp_path, status=0).stdout
    assert "classes: owl, tit, wren" in said
    assert f"00001-of-00002.parquet, row 7 = {hub}/data/train-00000-of-00002.parquet, row 0" in said


def test_a_shard_is_unpacked_once_and_again_if_the_cache_is_damaged(rows, tmp_path):
    file = written(tmp_path / "a.parquet", rows)
    with digests.kept_in(tmp_path / "cache"):
        Manifest(path=file).read(None, "day")
        with mock.patch.object(pq, "ParquetFile", side_effect=AssertionError):
            images = Manifest(path=file).read(None, "night").sets["test"]
    (unpacked,) = tmp_path.glob("cache/shards/*.images")
    unpacked.write_bytes(unpacked.read_bytes()[::-1])
    assert images.read(0) == rows[9]["image"]["bytes"]

    unpacked.unlink()
    written(file, rows[::-1])
    with pytest.raises(InputError, match=r"a\.parquet changed while it was in use"):
        images.read(0)


def use(path, **named):
    benchmark = Manifest(path=path, **named)
    for name in benchmark.domains:
        images = benchmark.read(None, name).sets["test"]
        for index in range(len(images)):
            images.open(index)


SECOND = "train-00001-of-00002.parquet"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label": -1}, "the label is -1, which marks an image without one"),
        ({"label": None}, "the label is empty"),
        ({"domain": None}, "the domain is empty"),
        ({"image": None}, "the image has no bytes"),
        ({"image": {"bytes": None, "path": "gone.png"}}, "the image has no bytes"),
        ({"image": {"bytes": b"<html>", "path": "a.png"}}, "cannot identify its format"),
    ],
)
def test_a_bad_row_is_named_with_its_shard(rows, tmp_path, change, message):
    rows[14] |= change
    with pytest.raises(InputError, match=f"{SECOND}, row 5: {message}"):
        use(sharded(tmp_path, rows))


def rewritten(change):
    return lambda file: pq.write_table(change(pq.read_table(file)), file)


def with_labels(labels):
    return rewritten(lambda table: table.set_column(2, "label", pa.array(labels)))


def with_a_damaged_row_group(file):
    with file.open("r+b") as content:
        content.seek(pq.read_metadata(file).row_group(1).column(0).data_page_offset)
        content.write(b"\xff" * 40)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.write_bytes(file.read_bytes()[:-100]), f"{SECOND}: cannot be read as Parquet"),
        (with_a_damaged_row_group, f"{SECOND}, rows 4 to 7: cannot be read as Parquet"),
        (Path.unlink, "train-00001-of-00002 is missing, and only 1 of 2"),
        (lambda file: shutil.copy(file, file.with_name("train copy.parquet")), f"{SECOND} are the same shard"),
        (
            lambda file: pq.write_table(pq.read_table(file)[:1], file.with_name("train.parquet")),
            "0.png is listed twice",
        ),
        (lambda file: shutil.rmtree(file.parent), r"holds no \.parquet file"),
        (rewritten(lambda table: table.drop_columns("domain")), f"{SECOND}: unknown column 'domain'.*domain_column"),
        (rewritten(lambda table: table.replace_schema_metadata()), f"{SECOND} calls the label 0 nothing"),
        (rewritten(lambda table: table.replace_schema_metadata({"huggingface": "{"})), f"{SECOND}: its description"),
        (rewritten(lambda table: table.set_column(0, "image", [["a"] * 9])), f"{SECOND} holds paths"),
        (with_labels([None] * 9), f"{SECOND}, row 0: the label is empty"),
        (with_labels([0, 1, 2, 3, 0, 0, 0, 0, 0]), f"{SECOND}, row 3: the label is 3, and the shard has 3 names"),
        (with_labels([[0, 1]] * 9), f"{SECOND}, row 0: the label must be a text or a number"),
    ],
)
def test_a_bad_shard_is_named(rows, tmp_path, damage, message):
    damage(sharded(tmp_path, rows) / "data" / SECOND)
    with pytest.raises(InputError, match=message):
        use(tmp_path)


def test_class_names_must_agree_between_shards_and_differ_within_them(rows, tmp_path):
    written(tmp_path / "a.parquet", rows[:9])
    written(tmp_path / "b.parquet", rows[9:], ["wren", "tit", "Owl"])
    with pytest.raises(InputError, match=r"b\.parquet calls the label 1 'tit', and .*a\.parquet calls it 'Owl'"):
        Manifest(path=tmp_path)
    with pytest.raises(InputError, match="the labels 0 and 2 'a' and 'A', which would count as one"):
        Manifest(path=written(tmp_path / "c.parquet", rows, ["a", "b", "A"]))
