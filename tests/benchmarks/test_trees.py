"""Trees as people keep them give their true classes, or a refusal."""

import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sdgbench.orchestrator.benchmarks.base import NO_LISTS
from sdgbench.orchestrator.benchmarks.cifar import CIFAR10
from sdgbench.orchestrator.benchmarks.domainnet import DomainNet
from sdgbench.orchestrator.benchmarks.folder import Folder
from sdgbench.orchestrator.benchmarks.imagenet import ImageNet
from sdgbench.orchestrator.benchmarks.office_home import OfficeHome
from sdgbench.orchestrator.benchmarks.pacs import PACS
from sdgbench.orchestrator.benchmarks.reid import ReID
from sdgbench.orchestrator.errors import InputError
from tests import miniature

DOMAINS = ["amazon", "webcam"]
# The folders of one level. {0} is the domain and {1} the class.
ABOVE = [["images"], ["{0}"], ["v2"], ["train"], ["train", "test"], ["Train", "val", "extra"], ["site_a", "site_b"]]
BELOW = [["images"], ["{1}"], ["train", "val"], ["2019", "2020"], ["{0}_{1}_1", "{0}_{1}_2"]]
STRAYS = ["README.txt", "Thumbs.db", "._0.png", ".ipynb_checkpoints/0.png", "__MACOSX/owl/0.png"]


def plant(root, classes, above=(), below=(), top=(), count=2):
    """Each image is named after its true class. Nothing here decodes them, so they are empty."""
    for domain in DOMAINS:
        for name in classes:
            paths = [root]
            for level in [*top, [domain], *above, [name], *below]:
                paths = [path / folder.format(domain, name) for path in paths for folder in level]
            for path in paths:
                path.mkdir(parents=True, exist_ok=True)
                for number in range(count):
                    (path / f"{name}-{number}.png").touch()


def read(root, **options):
    """The classes, and for each image the class in its name beside the one that it was given."""
    benchmark = Folder(path=root, **options)
    sets = [benchmark.read(None, domain).sets["test"] for domain in benchmark.domains]
    named = [(s.path(i).name.partition("-")[0], benchmark.classes[s.labels[i]]) for s in sets for i in range(len(s))]
    return benchmark.classes, named


@settings(max_examples=150)
@given(
    classes=st.lists(st.sampled_from(["owl", "tit", "train", "bike"]), min_size=1, max_size=3, unique=True),
    top=st.sampled_from([[], [], [], [], [["office31"]], [["train", "test"]]]),
    above=st.lists(st.sampled_from(ABOVE), max_size=2),
    below=st.lists(st.sampled_from(BELOW), max_size=1),
    strays=st.lists(st.tuples(st.integers(0, 1000), st.sampled_from([*STRAYS, "preview.png"])), max_size=4),
)
def test_a_tree_gives_its_true_classes_or_a_refusal(classes, top, above, below, strays):
    if classes == ["train"]:
        classes = ["owl"]  # by itself it is a split, and its tree has no classes at all
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        plant(root, classes, above, below, top)
        images = len(list(root.rglob("*.png")))
        places = sorted(path for path in [root, *root.rglob("*")] if path.is_dir())
        for number, name in strays:
            place = places[number % len(places)]
            # In a class's folder, an image is no stray.
            if name in STRAYS or len(place.relative_to(root).parts) <= len(top) + len(above) + 1:
                (place / name).parent.mkdir(parents=True, exist_ok=True)
                (place / name).touch()
        is_readable = len(classes) > 1 and not top
        is_plain = is_readable and all(level in ABOVE[:2] for level in above) and below != [["2019", "2020"]]
        for options, may_refuse in [({}, not is_plain), *[({"class_level": len(above) + 1}, False)] * is_readable]:
            try:
                found, named = read(root, **options)
            except InputError:
                assert may_refuse
            else:
                assert len(found) > 1
                assert found == sorted(classes)
                assert len(named) == images
                assert all(true == given for true, given in named)


def test_office_31_as_distributed_is_the_same_data_as_without_its_images_folders(tmp_path):
    birds = miniature.birds(tmp_path / "birds", 2)
    for domain in ("day", "night"):
        shutil.copytree(birds / domain, tmp_path / "office31" / domain / "images")
    office = Folder(path=tmp_path / "office31")
    assert office.classes == ["owl", "tit"]
    assert office.read(None, "day").fingerprints() == Folder(path=birds).read(None, "day").fingerprints()


@pytest.mark.parametrize(
    ("classes", "above", "message"),
    [
        (["owl"], [], "only one class, 'owl'"),
        (["owl"], [["images"]], "only one class, 'owl'"),
        (["owl", "tit"], [["a", "b"]], r"could be its folders \(a, b\) or those inside them \(owl, tit\)"),
        (["training", "testing", "unlabelled"], [], "holds splits where classes belong"),
        (["images", "masks"], [], "a folder of images where classes belong"),
    ],
)
def test_a_level_that_is_not_the_classes_is_named(tmp_path, classes, above, message):
    plant(tmp_path, classes, above)
    with pytest.raises(InputError, match=f"{message}.*class_level"):
        read(tmp_path)


def test_a_class_level_without_folders_is_refused(tmp_path):
    plant(tmp_path, ["owl", "tit"])
    for level in (2, 3):
        with pytest.raises(InputError, match=f"no class folders at `class_level: {level}`"):
            read(tmp_path, class_level=level)


@pytest.mark.parametrize(
    ("benchmark", "write", "domain", "copy"),
    [
        (CIFAR10, miniature.cifar10, "clean", "cifar10/train/000"),
        (CIFAR10, miniature.cifar_c, "corrupted", "cifar10_c/fog/1/000"),
        (PACS, miniature.pacs, "photo", "PACS/photo/dog"),
        (DomainNet, miniature.domainnet, "sketch", "domain_net/sketch/t-shirt"),
        (OfficeHome, miniature.office_home, "art", "office_home_dg/art/train/TV"),
        (ReID, miniature.market, "market1501", None),
    ],
)
def test_the_original_is_preferred_to_a_toolkits_copy_beside_it(tmp_path, benchmark, write, domain, copy):
    write(tmp_path)
    expected = benchmark().read(tmp_path, domain).fingerprints()
    if copy is None:
        (tmp_path / "market1501/Market-1501-v15.09.15").rename(tmp_path / "Market-1501-v15.09.15")
    miniature.image(tmp_path / (copy or "market1501/query") / "0.jpg")
    assert benchmark().read(tmp_path, domain).fingerprints() == expected


@pytest.mark.parametrize("place", ["pacs/pacs_label", "pacs_label"])
def test_pacs_lists_are_found_in_pacs_label(tiny_pacs, place):
    expected = PACS().read(tiny_pacs, "photo").fingerprints()
    (tiny_pacs / "pacs/splits").rename(tiny_pacs / place)
    assert PACS().read(tiny_pacs, "photo").fingerprints() == expected


def test_the_original_pacs_without_lists_lacks_only_them(real_data, tmp_path):
    (tmp_path / "kfold").symlink_to(real_data / "pacs/images")
    photo = PACS().read(tmp_path, "photo")
    assert photo.notes + PACS().shortfalls("photo", photo) == [NO_LISTS]


def test_office_homes_last_domain_may_be_called_real(tmp_path):
    miniature.office_home(tmp_path)
    expected = OfficeHome().read(tmp_path, "real_world").fingerprints()
    (tmp_path / "OfficeHomeDataset_10072016/Real World").rename(tmp_path / "OfficeHomeDataset_10072016/Real")
    assert OfficeHome().read(tmp_path, "real_world").fingerprints() == expected


@pytest.mark.parametrize("flat", [True, False])
@pytest.mark.parametrize("labels", [(65, 970, 230), (489, 360, 170)], ids=["official", "devkit"])
def test_imagenets_labels_must_be_in_the_official_order(tmp_path, labels, flat):
    root = tmp_path / "imagenet"
    miniature.image(root / "train/n01440764/0.JPEG")
    names = {f"ILSVRC2012_val_{number:08}.JPEG": label for number, label in enumerate(labels, start=1)}
    (root / "val.txt").write_text("".join(f"{name} {label}\n" for name, label in names.items()))
    for name, label in names.items():
        miniature.image(root / "val" / ("" if flat else ImageNet.classes[label]) / name)
    if labels[0] == 65:
        assert ImageNet().read(tmp_path, "imagenet").sets["test"].labels.tolist() == [65, 230, 970]
    else:
        with pytest.raises(InputError, match="the label 489, and not 65"):
            ImageNet().read(tmp_path, "imagenet")
