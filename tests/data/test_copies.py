"""A target's image that equals one of the source's is never scored."""

import shutil

import pytest
from PIL import Image

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.scores import Evaluation
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.training.inputs import Dataset
from tests import miniature
from tests.support import LOCAL

SWEEP = {"method": "erm", "source": "day", "backbone": "convnet", "image_size": 16, "seeds": 1}


@pytest.fixture
def birds(tmp_path):
    return miniature.birds(tmp_path / "birds")


@pytest.fixture
def with_copies(birds):
    """Of a training image, a validation image and one that is saved otherwise. All three are in the wrong class."""
    shutil.copy(birds / "day/owl/00.png", birds / "night/tit/copy-a.png")
    shutil.copy(birds / "day/owl/19.png", birds / "night/tit/copy-b.png")
    Image.open(birds / "day/tit/03.png").save(birds / "night/owl/copy-c.bmp")
    return birds


def spec_of(birds, **benchmark):
    return (
        make_plan([SWEEP | {"benchmark": {"name": "folder", "path": birds, **benchmark}}], scale="smoke").runs[0].spec
    )


@pytest.mark.parametrize("protocol", ["own", "domainbed"])
def test_a_target_that_copies_the_source_is_refused(birds, protocol):
    shutil.rmtree(birds / "night")
    shutil.copytree(birds / "day", birds / "night")
    spec = spec_of(birds, protocol=protocol)
    with pytest.raises(InputError, match=r"every test image of night is a copy of .* day"):
        Dataset(spec.benchmark, None).testing(spec, Evaluation("night", None))


@pytest.mark.parametrize(("protocol", "parts"), [("own", ["night"]), ("domainbed", ["night", "night.out"])])
def test_only_the_copies_are_left_out_and_a_sample_is_drawn_from_the_rest(with_copies, protocol, parts):
    spec = spec_of(with_copies, protocol=protocol)
    dataset = Dataset(spec.benchmark, None)
    sets = [dataset.testing(spec, Evaluation(part, None))[0]["test"] for part in parts]
    tested = sorted(images.open(index).tobytes() for images in sets for index in range(len(images)))
    assert tested == sorted(Image.open(path).tobytes() for path in with_copies.glob("night/*/[0-9]*"))
    sample = dataset.testing(spec, Evaluation("night", 30))[0]["test"]
    assert len({sample.open(index).tobytes() for index in range(len(sample))} & set(tested)) == 30


def test_a_copy_of_what_the_source_only_tests_on_is_scored(with_copies):
    rows = [
        f"{path},{path.parts[-3]},{path.parts[-2]},{'test' if path.stem == '00' or 'night' in path.parts else 'train'}"
        for path in with_copies.glob("*/*/*")
    ]
    (file := with_copies / "images.csv").write_text("\n".join(["path,domain,label,split", *rows]))
    spec = spec_of(file, name="manifest")
    assert Dataset(spec.benchmark, None).whole_size(spec, "night") == 41


def test_the_table_has_the_score_without_them_and_counts_them(with_copies, command, sweep_file, store):
    recipe = "backbone: convnet\nimage_size: 16\nsteps: 30\nlr: 0.05\nbatch_size: 8\nseeds: 1\nscale: small"
    sweep = sweep_file(f"benchmark: {{name: folder, path: birds}}\nmethod: erm\nsource: day\n{recipe}")
    for done in (
        command("run", sweep, "--store", store.folder, *LOCAL),
        command("report", sweep, "--store", store.folder),
    ):
        assert "100.0" in done.stdout
        assert "The score on night leaves out 3 of its 43 images" in " ".join(done.stdout.split())


def test_the_check_lists_each_pair_once(with_copies, command):
    done = command("data", "check", "folder", "--data", with_copies)
    pairs = [line.replace(f"{with_copies}/", "").split() for line in done.stdout.splitlines() if " = " in line]
    assert sorted(pairs) == [
        ["night/owl/copy-c.bmp", "=", "day/tit/03.png"],
        ["night/tit/copy-a.png", "=", "day/owl/00.png"],
        ["night/tit/copy-b.png", "=", "day/owl/19.png"],
    ]
