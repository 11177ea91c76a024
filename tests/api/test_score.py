"""`export`, `score` and rows of checkpoints."""

import argparse
import copy
import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
import safetensors
import safetensors.torch
import timm
import torch
import torchvision
from PIL import Image
from torch import nn
from torchvision import transforms
from torchvision.models.resnet import BasicBlock

import sdgbench
from sdgbench import InputError
from sdgbench.orchestrator.benchmarks.demo import Demo
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.data.framing import Framing
from sdgbench.orchestrator.evaluation.accuracy import Predictions
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.report.export import export_weights
from sdgbench.orchestrator.report.figures.catalog import draw
from sdgbench.orchestrator.report.model_selection import Results
from sdgbench.orchestrator.report.table import Table
from sdgbench.orchestrator.tracking.files.store import Store
from sdgbench.orchestrator.tracking.files.store_files import PinnedDomain
from sdgbench.orchestrator.tracking.records import read_records
from sdgbench.orchestrator.training import readiness
from sdgbench.orchestrator.training.checkpoint_scores import swapped_classes
from sdgbench.orchestrator.training.job import Job, WorkerConfig
from sdgbench.orchestrator.training.loop import train
from tests.support import in_process, record_launch

pytestmark = pytest.mark.slow

LOCAL = {"executor": "local", "cpus_per_trial": 1}
METHODS = ["erm", "asr-norm", "l2d", "xded", "mixstyle"]
COLOURS = {"ant": (170, 90, 90), "bee": (90, 170, 90), "cat": (90, 90, 170)}
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


@pytest.fixture(scope="module")
def exported(empty_store, tmp_path_factory):
    """A store, and for each method its export and its stored scores."""
    folder = tmp_path_factory.mktemp("exports")
    store = Store(shutil.copytree(empty_store, folder / "store"))
    sweep = {"benchmark": "demo", "image_size": 18, "steps": 30, "batch_size": 8, "eval_images": 40, "evaluations": 1}
    rows = {method: {"method": method} for method in METHODS}
    rows |= {"EMA": {"method": "erm", "scoring.average": "ema"}, "BN": {"method": "erm", "scoring.adapt": "batch-norm"}}
    sdgbench.run(sweep | {"seeds": 1, "rows": rows}, store=store.folder, **LOCAL)
    found = {}
    for record in read_records(store).values():
        said = export_weights(store, record.id, file := folder / f"{record.spec.method.name}.safetensors")
        assert said["model"] == f"sdgbench.load_model('{file.name}')"
        found[record.spec.method.name] = file, {k: v for k, v in record.metrics.items() if "_40" in k.split("/")[0]}
    return store, found


@pytest.mark.parametrize("method", METHODS)
def test_an_export_gives_its_runs_scores_exactly_and_the_same_model_in_python(exported, method):
    file, stored = exported[1][method]
    assert len(stored) >= 7
    assert sdgbench.score(file, benchmark="demo") == stored

    images = Demo().read(None, "noisy").sets["test"].sample(40)
    pixels = [transforms.functional.resize(images.open(index), [18, 18]) for index in range(40)]
    logits = sdgbench.load_model(file)(torch.stack(list(map(transforms.ToTensor(), pixels))))
    assert 100 * (logits.argmax(1).numpy() == images.labels).mean() == pytest.approx(stored["accuracy_40/noisy"])


def test_a_score_keeps_to_the_cache_limit_and_is_the_same_when_streamed(exported, tmp_path, monkeypatch):
    file, stored = exported[1]["erm"]
    assert sdgbench.score(file, benchmark="demo", cache=tmp_path / "usual") == stored
    monkeypatch.setenv("SDGBENCH_CACHE_LIMIT", "0")
    assert sdgbench.score(file, benchmark="demo", cache=tmp_path / "none") == stored
    assert list(tmp_path.glob("usual/*.npy"))
    assert not list(tmp_path.glob("none/*.npy"))


def test_an_exported_average_and_an_adapted_checkpoint_give_their_rows_scores(exported, tmp_path):
    store, found = exported
    (record,) = [
        each for each in read_records(store).values() if each.spec.method.name == "erm" and not each.spec.checkpoint
    ]
    export_weights(store, record.id, tmp_path / "ema.safetensors", "ema")
    averaged = {
        key.partition("/")[2]: v for key, v in record.metrics.items() if key.startswith("ema-") and "_40/" in key
    }
    assert sdgbench.score(tmp_path / "ema.safetensors", benchmark="demo") == averaged != found["erm"][1]
    adapted = sdgbench.score(found["erm"][0], benchmark="demo", overrides={"scoring.adapt": "batch-norm"})
    assert adapted == {key: value for key, value in record.metrics.items() if key.startswith("batch-norm-")}


def test_a_timm_model_is_exported_for_timm_and_scored_from_either_file(store, tmp_path):
    backbone = {"name": "timm", "model": "test_vit", "weights": None}
    sweep = {"benchmark": "demo", "backbone": backbone, "image_size": 32, "scale": "smoke", "rows": {"A": {}}}
    (run,) = sdgbench.plan(sweep | {"method": "erm"}, seeds=1).planned.runs
    *_, last = train(replace(run, keep_weights=True), WorkerConfig(None, Cache(tmp_path)))
    record_launch(store, sdgbench.plan(sweep | {"method": "erm"}, seeds=1).planned, lambda run: last)
    store.weights(run.spec.id).parent.mkdir(exist_ok=True)
    store.weights(run.spec.id).write_bytes(last.weights)
    store.pin_data("demo", {"noisy": PinnedDomain({}, [])})
    said = export_weights(store, run.spec.id, file := tmp_path / "vit.safetensors")
    stored = {key: value for key, value in last.metrics.items() if "_32/" in key}
    assert sdgbench.score(file, benchmark="demo", backbone="timm") == stored

    plain, images = eval(said["model"], {"timm": timm}).eval(), torch.rand(2, 3, 32, 32)
    plain.load_state_dict(safetensors.torch.load_file(file))
    normalised = transforms.functional.normalize(images, json.loads(said["mean"]), json.loads(said["std"]))
    torch.testing.assert_close(sdgbench.load_model(file)(images), plain(normalised))
    torch.save({"state_dict": plain.state_dict()}, theirs := tmp_path / "last.pth.tar")
    stated = {"benchmark": "demo", "backbone": backbone, "scale": "smoke", "overrides": {"image_size": 32}}
    assert sdgbench.score(theirs, **stated) == stored


def test_an_exports_classes_are_matched_by_name(exported, tmp_path):
    file, stored = exported[1]["erm"]
    state, order = safetensors.torch.load_file(file), [*range(1, 10), 0]
    with safetensors.safe_open(file, "pt") as opened:
        said = opened.metadata() | {"classes": json.dumps(list(map(str, order)))}
    moved = state | {key: state[key][order] for key in ("fc.weight", "fc.bias")}
    safetensors.torch.save_file(moved, tmp_path / "moved.safetensors", said)
    assert sdgbench.score(tmp_path / "moved.safetensors", benchmark="demo") == pytest.approx(stored)
    with pytest.raises(InputError, match=r"10 classes \(0, 1.*PACS has 7 \(dog"):
        sdgbench.score(file, benchmark="pacs", source="photo")
    with pytest.raises(InputError, match="holds the backbone convnet, and not resnet18"):
        sdgbench.score(file, benchmark="demo", backbone="resnet18")


def test_a_row_of_checkpoints_is_marked_counts_each_file_once_and_follows_its_file(exported, tmp_path):
    store, found = exported
    shutil.copy(found["xded"][0], mine := tmp_path / "mine.safetensors")
    pair = [found["l2d"][0], found["erm"][0]]
    rows = {"Mine": {"checkpoint": mine}, "Pair": {"checkpoint": pair}}
    sweep = {"name": "theirs", "benchmark": "demo", "method": "cperb", "eval_images": 40, "rows": rows}
    sdgbench.run(sweep, store=store.folder, **LOCAL)
    report = sdgbench.report(sweep, store=store.folder)
    cells = report.cells.query("column == 'Noisy'").set_index("row")
    own = {method: scores["accuracy_40/noisy"] for method, (_, scores) in found.items()}
    assert cells["mean"].tolist() == pytest.approx([own["xded"], (own["l2d"] + own["erm"]) / 2])
    assert np.isnan(cells.loc["Mine", "std"])
    assert "Mine§" in report.text
    assert "Mine was trained elsewhere, and has 1 model for a source" in " ".join(report.text.split())
    assert sum(sdgbench.load_runs(store.folder)["method"] == "checkpoint") == 3

    shutil.copy(found["mixstyle"][0], mine)
    states = sdgbench.report(sweep, store=store.folder).cells.groupby("row")["state"].unique()
    assert states.map(list).to_dict() == {"Mine": ["missing"], "Pair": ["measured"]}
    with pytest.raises(InputError, match="one model counts only once"):
        sdgbench.plan(sweep | {"rows": {"Twice": {"checkpoint": [mine, found["mixstyle"][0]]}}})
    with pytest.raises(InputError, match="lr has no effect"):
        sdgbench.plan(sweep | {"rows": {"Mine": {"checkpoint": mine, "lr": 0.1}}})


def test_a_figure_of_a_checkpoint_has_its_mark(exported, store):
    rows = {"Mine": {"checkpoint": exported[1]["erm"][0]}}
    sweep = {"benchmark": "demo", "eval_images": 8, "figure": "dsu-statistics", "rows": rows}
    sdgbench.run(sweep, store=store.folder, **LOCAL)
    (drawing,), _ = draw(Table(Results(store.layouts()[0], read_records(store), store)))
    assert "Mine§ trained on" in drawing.caption
    assert "§ Trained elsewhere" in drawing.caption


def test_a_checkpoint_stands_once_beside_a_grid_and_is_none_of_its_settings(exported, store):
    rows = {"ERM": {"method": "erm"}, "Mine": {"checkpoint": exported[1]["erm"][0]}}
    plan = make_plan([{"benchmark": "demo", "seeds": 1, "grid": {"lr": [0.1, 0.01]}, "rows": rows}])
    record_launch(store, plan, lambda run: 90 if run.spec.checkpoint else 50)
    report = sdgbench.report("sweep", store=store.folder)
    assert report.cells["row"].unique().tolist() == ["ERM, lr=0.1", "ERM, lr=0.01", "Mine"]
    assert "Mine" not in report.text.split("the best settings")[1]


def test_a_checkpoint_counts_once_whichever_seeds_it_was_launched_with(exported, store):
    sweep = {"benchmark": "demo", "seed": [5, 6], "rows": {"Mine": {"checkpoint": exported[1]["erm"][0]}}}
    store.save_layouts(make_plan([sweep]).layouts)
    (layout,) = store.save_layouts(make_plan([sweep], seeds=2).layouts)
    assert len(store.layouts()) == 1
    assert {len(cell.seeds) for cell in layout.cells} == {1}


def test_a_node_that_lacks_a_checkpoint_is_found_before_the_launch_and_before_a_trial(exported, tmp_path):
    shutil.copy(exported[1]["erm"][0], file := tmp_path / "mine.safetensors")
    (run,) = make_plan([{"benchmark": "demo", "eval_images": 4, "rows": {"Mine": {"checkpoint": file}}}]).runs
    job, worker = Job(run, from_weights=True), WorkerConfig(None, Cache(tmp_path / "cache", 2**30, 1), "cpu")
    assert readiness.problems([job], worker) == []
    for change, said in [(lambda: file.write_bytes(b"other"), "is not the file"), (file.unlink, "is missing")]:
        change()
        (problem,) = readiness.problems([job], worker)
        assert f"{file} {said}" in problem
        with pytest.raises(InputError, match=said):
            readiness.require(job, worker)


@pytest.fixture(scope="module")
def animals(tmp_path_factory):
    """Classes that differ in their colour, and in two of the domains by little."""
    folder, random = tmp_path_factory.mktemp("animals"), np.random.RandomState(0)
    for domain, (count, spread) in {"day": (70, 3), "dusk": (6, 50), "night": (6, 70)}.items():
        for name, colour in COLOURS.items():
            (folder / domain / name).mkdir(parents=True)
            for number in range(count):
                pixels = colour + random.normal(0, spread, 3) + random.normal(0, 20, (20, 26, 3))
                Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / domain / name / f"{number}.png")
    return folder


def loaded(folder, *framing, mean=MEAN, std=STD):
    steps = [*(framing or [transforms.Resize((16, 16))]), transforms.ToTensor(), transforms.Normalize(mean, std)]
    images = torchvision.datasets.ImageFolder(folder, transforms.Compose(steps))
    return next(iter(torch.utils.data.DataLoader(images, len(images))))


def plain_scores(net, folder, *framing, **normalisation):
    with torch.no_grad():
        sets = {name: loaded(folder / name, *framing, **normalisation) for name in ("dusk", "night")}
        return {
            f"accuracy/{name}": 100 * (net(x).argmax(1) == y).double().mean().item() for name, (x, y) in sets.items()
        }


@pytest.fixture(scope="module")
def theirs(animals):
    """A narrow ResNet that plain torchvision code trained, and its optimiser. It takes the place of ResNet-18."""

    torch.manual_seed(0)
    body = torchvision.models.ResNet(BasicBlock, [1] * 4)
    body.inplanes = 64
    for number in range(1, 5):
        setattr(body, f"layer{number}", body._make_layer(BasicBlock, 16, 1))

    def narrow(name, num_classes):
        fresh = copy.deepcopy(body)
        fresh.fc = nn.Linear(16, num_classes)
        return fresh

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torchvision.models, "get_model", narrow)
        net, (images, labels) = narrow("resnet18", 3), loaded(animals / "day")
        optimiser = torch.optim.SGD(net.parameters(), 0.05, momentum=0.9)
        for step in range(25):
            optimiser.zero_grad()
            nn.functional.cross_entropy(net(images[step % 10 :: 10]), labels[step % 10 :: 10]).backward()
            optimiser.step()
        yield net.eval(), optimiser


def scored(content, animals, tmp_path, name="theirs.pth", **overrides):
    torch.save(content, tmp_path / name)
    settings = {"benchmark": {"name": "folder", "path": animals}, "source": "day", "backbone": "resnet18"}
    scores = sdgbench.score(tmp_path / name, **settings, overrides={"image_size": 16} | overrides)
    return {key: scores[key] for key in ("accuracy/dusk", "accuracy/night")}


def renamed(state, body, head):
    return {head + key[3:] if key.startswith("fc.") else body + key: value for key, value in state.items()}


def as_domainbed(state, **stated):
    twice = renamed(state, "featurizer.network.", "classifier.") | renamed(state, "network.0.network.", "network.1.")
    return {"args": stated, "model_hparams": {"lr": np.float64(0.1)}, "model_dict": twice | {"q": torch.ones(3)}}


@pytest.mark.filterwarnings("ignore:.*are ignored. q")
def test_what_other_programs_save_gets_their_accuracy(theirs, animals, tmp_path):
    net, optimiser = theirs
    state, expected = net.state_dict(), plain_scores(net, animals)
    assert 40 < expected["accuracy/night"] < 100
    options = argparse.Namespace(lr=0.1)
    warm_up = {"successor": torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 5), "last_epoch": 3}
    files = {
        "plain.pt": state,
        "torchvision.pth": {"model": renamed(state, "module.", "module.fc."), "args": options},
        "timm.pth.tar": {"arch": "resnet18", "state_dict": state, "args": options, "metric": 3.0},
        "model.pth.tar-50": {"state_dict": renamed(state, "backbone.", "classifier."), "scheduler": warm_up},
        "model.pkl": as_domainbed(state),
    }
    for name, content in files.items():
        assert scored(content, animals, tmp_path, name) == pytest.approx(expected), name

    averaged = {"state_dict": state | {"fc.bias": torch.tensor([99.0, 0, 0])}, "state_dict_ema": state}
    with pytest.warns(UserWarning, match="checkpoint.entry=state_dict_ema"):
        assert scored(averaged, animals, tmp_path)["accuracy/dusk"] == pytest.approx(100 / 3)
    assert scored(averaged, animals, tmp_path, **{"checkpoint.entry": "state_dict_ema"}) == pytest.approx(expected)


def test_images_are_prepared_as_the_user_says(theirs, animals, tmp_path):
    net, other = theirs[0], {"mean": [0.5, 0.4, 0.3], "std": [0.2, 0.3, 0.4]}
    framing = transforms.Resize(19, transforms.InterpolationMode.BICUBIC), transforms.CenterCrop(16)
    expected = plain_scores(net, animals, *framing, **other)
    assert expected != plain_scores(net, animals)
    stated = {f"checkpoint.{key}": value for key, value in (other | {"resize": 19, "interpolation": "bicubic"}).items()}
    assert scored(net.state_dict(), animals, tmp_path, **stated) == pytest.approx(expected)

    image = Image.open(animals / "day/ant/0.png")
    ours = Framing(16, 16, "centre", resize=19, bicubic=True).apply(image)
    assert np.array_equal(ours, transforms.Compose([*framing, transforms.PILToTensor()])(image))


def test_outputs_in_another_order_are_noticed_and_can_be_named(theirs, animals, tmp_path):
    state = theirs[0].state_dict()
    moved = state | {key: state[key][[1, 2, 0]] for key in ("fc.weight", "fc.bias")}
    with pytest.raises(InputError, match=r"another order .* ant as output 2, bee as output 0, cat as output 1"):
        scored(moved, animals, tmp_path)
    named = scored(moved, animals, tmp_path, **{"checkpoint.classes": ["Bee", "Cat", "Ant"]})
    assert named == pytest.approx(plain_scores(theirs[0], animals))


def test_a_weak_model_is_not_taken_for_one_in_another_order():
    labels = np.repeat(np.arange(4), 30)
    for predicted in (np.zeros(120, int), np.where(labels < 2, 2, 3), np.random.RandomState(0).randint(4, size=120)):
        assert swapped_classes(Predictions(labels, predicted, np.ones(120)), 4) == {}


class Runs:
    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (str(self.folder),)


def test_files_that_do_not_fit_are_refused_with_both_sides(theirs, animals, tmp_path):
    state = theirs[0].state_dict()
    cases = {
        r"has 5 classes, and animals\w* has 3 \(ant, bee, cat\)": state | {"fc.weight": torch.ones(5, 16)},
        "Missing from the file: fc.weight, fc.bias. Unexpected in the file: out.weight": renamed(state, "", "out."),
        "not finite": state | {"fc.bias": torch.full([3], torch.nan)},
        "could run code": {"state_dict": state, "hook": Runs(tmp_path / "ran")},
    }
    for message, content in cases.items():
        with pytest.raises(InputError, match=message):
            scored(content, animals, tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_checkpoint_fills_only_its_own_sources_column(theirs, animals, store, tmp_path):
    torch.save(theirs[0].state_dict(), tmp_path / "day.pt")
    start = f"benchmark: {{name: folder, path: {animals}}}\nimage_size: 16\nrows:\n  Theirs: "
    (tmp_path / "mine.yaml").write_text(start + "{checkpoint: day.pt}")
    with pytest.raises(InputError, match="does not say which of day, dusk, night it was trained on"):
        sdgbench.plan(tmp_path / "mine.yaml")
    (tmp_path / "mine.yaml").write_text(start + "{checkpoint: {Day: day.pt}}")
    sdgbench.run(tmp_path / "mine.yaml", store=store.folder, **LOCAL)
    cells = sdgbench.report(tmp_path / "mine.yaml", store=store.folder).cells
    expected = plain_scores(theirs[0], animals)
    assert cells["state"].tolist() == ["measured", *["not-applicable"] * 3]
    assert cells["mean"][0] == pytest.approx(np.mean(list(expected.values())))

    line = "score", "day.pt", "--benchmark", "folder", "--set", f"path={animals}", "--set", "image_size=16", "--json"
    assert "say with --source" in in_process(*line, cwd=tmp_path, status=2).stderr
    done = in_process(*line, "--source", "day", cwd=tmp_path, status=0)
    stored = next(iter(read_records(store).values())).metrics
    assert 0 < stored.pop("speed/parameters") < stored.pop("speed/flops_per_image")
    assert json.loads(done.stdout)["scores"] == stored
    assert "at 16 x 16 px, with the mean (0.485, 0.456, 0.406)" in done.stderr


def test_domainbeds_model_is_scored_on_the_splits_of_its_own_trial(theirs, tiny_pacs, store, tmp_path):
    state = theirs[0].state_dict() | {"fc.weight": torch.ones(7, 16), "fc.bias": torch.ones(7)}
    files = [tmp_path / f"{trial}.pkl" for trial in range(2)]
    for trial, file in enumerate(files):
        torch.save(as_domainbed(state, dataset="PACS", test_envs=[3], trial_seed=trial), file)
    sweep = {"benchmark": "pacs", "protocol": "domainbed", "source": "art_painting+cartoon+photo", "seeds": 2}
    sweep |= {"backbone": "resnet18", "image_size": 16}
    assert [run.spec.seed for run in make_plan(sweep | {"rows": {"Theirs": {"checkpoint": files}}}).runs] == [0, 1]
    with pytest.raises(InputError, match="trial 1, and stands for the seed 0"):
        sdgbench.run(
            sweep | {"rows": {"Theirs": {"checkpoint": files[1]}}}, data=tiny_pacs, store=store.folder, **LOCAL
        )


def test_domainbeds_model_of_several_domains_is_kept_out_of_a_table(theirs, tiny_pacs, store, tmp_path):
    state = theirs[0].state_dict() | {"fc.weight": torch.ones(7, 16), "fc.bias": torch.ones(7)}
    torch.save(as_domainbed(state, dataset="PACS", test_envs=[3]), file := tmp_path / "model.pkl")
    sweep = {"benchmark": "pacs", "source": "photo", "rows": {"Theirs": {"checkpoint": file}}}
    with pytest.raises(InputError, match=r"trained on the targets art_painting, cartoon\."):
        sdgbench.run(sweep, data=tiny_pacs, store=store.folder, **LOCAL)
