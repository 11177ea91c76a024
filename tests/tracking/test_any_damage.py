"""Each file of a store and its cache is damaged in turn. Commands give the right numbers, or refuse and name it."""

import random
import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest
from PIL import Image

import sdgbench
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.tracking.files.spool import Spool, SpooledEvent
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.files.verification import verify
from sdgbench.orchestrator.tracking.mlflow import database_check
from sdgbench.orchestrator.tracking.mlflow.reader import read_curves
from sdgbench.orchestrator.tracking.records import read_records
from sdgbench.orchestrator.training.events import Saved
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.loop import train
from tests import miniature
from tests.stores import STORES
from tests.tracking.damage import DAMAGES, contents, remove

pytestmark = pytest.mark.slow

SWEEP = """
benchmark: {name: folder, path: birds}
method: erm
source: day
scale: small
backbone: convnet
image_size: 16
batch_size: 8
lr: 0.05
steps: 3
keep_weights: true
"""
# The table lacks its second seed, which has a checkpoint and waiting results. The last needs the first seed's weights.
SWEEPS = {"table": "seeds: 2", "figure": "seeds: 1\nfigure: confusion", "more": "seeds: 1\neval_images: 30"}


@dataclass
class Project:
    sweeps: Path
    folder: Path

    def copy(self, to):
        return Project(self.sweeps, shutil.copytree(self.folder, to))

    @property
    def store(self):
        return self.folder / "store"

    def run(self, *names, **options):
        files = [self.sweeps / f"{name}.yaml" for name in names]
        where = {"store": self.store, "cache": self.folder / "cache"}
        return sdgbench.run(files, executor="local", cpus_per_trial=1, **where, **options)

    def cells(self, *names):
        found = sdgbench.report(list(names), store=self.store, select="oracle").cells
        return found[["table", "row", "column", "state", "mean", "seeds"]].round(6).to_csv()

    def figure(self):
        """The picture's pixels, or what the report says in its place."""
        made = sdgbench.report("figure", store=self.store, out=self.folder / "out")
        pictures = (Image.open(file).tobytes() for file in self.folder.glob("out/figures/*.png"))
        return next(pictures, "\n".join(made.messages))

    def curves(self):
        """The losses too, which show a change that two classes' accuracy would hide."""
        records = read_records(Store(self.store)).values()
        keys = {key for record in records for key in record.metrics if not key.startswith("speed/")}
        curves = read_curves(Store(self.store), records, keys).items()
        return {(run, key, step): v for run, of in curves for key, curve in of.items() for step, v in curve.items()}


@pytest.fixture(scope="module")
def whole(tmp_path_factory, empty_store):
    root = tmp_path_factory.mktemp("whole")
    miniature.birds(root / "birds")
    for name, text in SWEEPS.items():
        (root / f"{name}.yaml").write_text(SWEEP + text)
    project = Project(root, root / "project")
    shutil.copytree(empty_store, project.store)
    project.run("table", "figure", seeds=1)
    store, run = Store(project.store), sdgbench.plan(root / "table.yaml").planned.runs[1]
    worker, spool = WorkerConfig(None, Cache(project.folder / "cache"), checkpoint_seconds=0), Spool(store.spool)
    for event in train(run, worker, checkpoint_file=store.checkpoint(run.spec.id)):
        if event == Saved(2):
            break
        if not isinstance(event, Saved):
            spool.add(SpooledEvent.of(run, event))
    return project


@pytest.fixture(scope="module")
def right(whole, tmp_path_factory):
    project = whole.copy(tmp_path_factory.mktemp("right") / "project")
    assert not verify(project.store).damaged
    before, figure = project.cells("table", "figure"), project.figure()
    project.run(*SWEEPS)
    records = read_records(Store(project.store)).values()
    assert sorted(r.tags.get("resumed_at", "") for r in records) == ["", "2"]
    return {"before": before, "figure": figure, "after": project.cells(*SWEEPS), "curves": project.curves()}


def or_refusal(file, call):
    """None if the call is refused."""
    try:
        return call()
    except sdgbench.InputError as error:
        assert str(file) in str(error)  # noqa: PT017
        return None


def test_the_store_has_every_kind_of_file(whole):
    kinds = {"/".join(path.parts[:2]) if path.parts[0] == "store" else path.suffix for path in contents(whole.folder)}
    folders = ("artifacts", "checkpoints", "datasets", "inventory", "launches", "spool", "weights")
    assert kinds == {".npy", ".npz", *(f"store/{name}" for name in (*folders, "mlflow.db", "store.json"))}


@pytest.mark.parametrize("damage", DAMAGES)
def test_no_damage_gives_another_number_or_deletes_anything(whole, right, damage, tmp_path):
    files, draw = contents(whole.folder), random.Random(damage.__name__)
    # MLflow's ids are random, so they must not decide the order.
    for number, name in enumerate(sorted(files, key=lambda name: (name.name, name))):
        # The inventory's files are empty, and those of the spool are all alike.
        if name.suffix == ".csv" and name != min(each for each in files if each.suffix == ".csv"):
            continue
        if files[name] or (damage is remove and "Progress" not in name.name):
            project = whole.copy(tmp_path / str(number))
            damage(project.folder / name, draw)
            print(f"{damage.__name__}: {name}")
            check(project, name, right)
            shutil.rmtree(project.folder)


def test_no_zeroed_sector_of_the_database_changes_what_is_read(tmp_path):
    """The test above zeroes one block of it, and this one each in turn."""
    store = Store(shutil.copytree(STORES / "format-1" / "store", tmp_path / "store"))
    content = store.database.read_bytes()

    def rows():
        tables = ("experiments", "runs", "tags", "latest_metrics", "metrics")
        with closing(sqlite3.connect(store.database)) as database:
            return [database.execute(f"SELECT * FROM {table}").fetchall() for table in tables]

    right, refused = rows(), 0
    for start in (start for start in range(0, len(content), 512) if any(content[start : start + 512])):
        store.database.write_bytes(content[:start] + bytes(512) + content[start + 512 :])
        if or_refusal(store.database, lambda: database_check.check(store, curves=True) or True):
            assert rows() == right, start
        else:
            refused += 1
    assert refused > 100


def check(project, name, right):
    file, kind = project.folder / name, name.parts[1] if name.parts[0] == "store" else "cache"
    damaged = contents(project.folder)
    named = or_refusal(file, lambda: [each.path for each in verify(project.store).damaged])
    # Nothing tells that a checkpoint or a picture for the UI was ever there.
    is_unlisted = not file.exists() and (kind == "checkpoints" or name.name in ("spec.json", "routes.png"))
    is_unchecked = kind in ("cache", "inventory") or name.suffix == ".csv"  # no table reads the scores of each class
    assert named in (None, [] if is_unchecked or is_unlisted else [file])
    assert or_refusal(file, lambda: project.cells("table", "figure")) in (None, right["before"])
    assert contents(project.folder) == damaged
    if "exhibits" in name.parts:
        assert f"/{file.name} is " in project.figure()  # a report shows no whole path

    if or_refusal(file, lambda: project.run(*SWEEPS)) is None:
        assert kind in ("store.json", "mlflow.db", "datasets"), "all else can be made again"
        now = contents(project.folder)
        # The waiting results may have been delivered first.
        assert {path for path in damaged if path not in now and "spool" not in path.parts} == set()
        return
    assert project.cells(*SWEEPS) == right["after"]
    curves = project.curves()
    if kind == "weights":  # the run was trained again, so its further scores have whole curves
        curves = {point: curves[point] for point in right["curves"]}
    assert curves == pytest.approx(right["curves"], rel=1e-4)
    if "exhibits" in name.parts:
        assert project.figure() == right["figure"]
    now = contents(project.folder)
    used_up, rewritten = {"spool", "checkpoints"}, {"mlflow.db", "launches"}
    for path in damaged.keys() - {name}:
        if rewritten & set(path.parts):
            assert path in now
        elif not used_up & set(path.parts):
            assert now[path] == damaged[path]
        elif kind == "spool" and path.parts[1] == "checkpoints":
            assert damaged[path] in now.values(), "it is set aside"
    left = [each.path for each in verify(project.store).damaged]
    # A run can go on beside damage that no number rests on, also within the database, but cannot mend it.
    stays = file.exists() and name.name in ("spec.json", "routes.png", "mlflow.db")
    assert left == ([file] if stays or "-step-" in name.name else [])
