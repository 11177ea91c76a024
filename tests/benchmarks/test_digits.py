import gzip
import os
import pickle
import shutil
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from sdgbench.orchestrator.benchmarks.digits import Digits
from sdgbench.orchestrator.data.images import AbsentError, ImageFiles
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.planning.plan import make_plan
from tests.miniature_digits import digits, drawn, idx, matlab, signed, svhn, write

GREY, COLOUR = drawn("grey", 20, side=28, channels=1), drawn("colour", 20)
OTHER_GREY, OTHER_COLOUR = drawn("other", 30, side=28, channels=1), drawn("other", 30)
SMALL = drawn("small", 20, side=16, channels=1)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    return digits(tmp_path_factory.mktemp("digits") / "tree")


@pytest.fixture
def data(originals, tmp_path):
    return shutil.copytree(originals, tmp_path / "tree")


def read(data, domain):
    return Digits().read(data, domain)


def assert_holds(images, pixels, labels):
    """Colour images stay as they are. Grey ones are enlarged as PDEN does it."""
    assert images.labels.tolist() == list(labels)
    for index, image in enumerate(pixels):
        if image.shape[2] == 1:
            image = Image.fromarray(image[..., 0]).resize((32, 32), Image.Resampling.LANCZOS).convert("RGB")
        assert np.array_equal(images.open(index), image)


def fingerprints(data):
    return {domain: read(data, domain).fingerprints() for domain in Digits.domains}


def pickled(path, content):
    write(path, pickle.dumps(content, protocol=2))


def saved(path, image):
    """Lossless whatever the name says, so that pixels can be compared."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image.squeeze()).save(path, "PNG")


def dassl(folder, pixels, labels):
    for number, (image, label) in enumerate(zip(pixels, labels, strict=True)):
        saved(folder / f"{number:06}_{label}.jpg", image)


def by_class(folder, pixels, labels):
    """Returns them in the order of their paths."""
    for number, (image, label) in enumerate(zip(pixels, labels, strict=True)):
        saved(folder / f"{label}/{number:05}.png", image)
    order = np.argsort(labels, kind="stable")
    return pixels[order], labels[order]


@pytest.mark.parametrize(
    ("domain", "sets"),
    [
        ("mnist", {"train": drawn("train", side=28, channels=1), "val": drawn("t10k", side=28, channels=1)}),
        ("svhn", {"test": drawn("svhn")}),
        ("mnist_m", {"test": drawn("mnist_m")}),
        ("syn", {"test": drawn("syn")}),
        ("usps", {"test": drawn("usps", side=16, channels=1)}),
        ("svhn_train", {"train": drawn("svhn_train", 120)}),
    ],
)
def test_the_originals(originals, domain, sets):
    found = read(originals, domain)
    assert (list(found.sets), found.notes) == (list(sets), [])
    for name, expected in sets.items():
        assert_holds(found.sets[name], *expected)


def test_only_the_first_10000_digits_train(data):
    pixels, labels = np.zeros((10_010, 28, 28), np.uint8), np.random.RandomState(0).randint(0, 10, 10_010)
    idx(data / "MNIST/raw", "train", pixels, labels)
    assert read(data, "mnist").sets["train"].labels.tolist() == labels[:10_000].tolist()


@pytest.mark.parametrize("source", ["leave-one-out", "svhn+mnist_m"])
def test_mnist_is_never_a_target_of_a_run_that_trained_on_its_recoloured_test_set(source):
    sweep = {"benchmark": "digits", "method": "erm", "seeds": 1}
    with pytest.raises(InputError, match="cannot be tested on MNIST") as refusal:
        make_plan([sweep | {"source": source}])
    advised = str(refusal.value).partition("source: [")[2].partition("]")[0].split(", ")
    runs = make_plan([sweep | {"source": advised}]).runs
    assert set().union(*(run.tested_targets for run in runs)) == {"mnist", "svhn", "mnist_m", "syn", "usps"}


def test_the_real_mnist_has_its_known_labels(real_data):
    if not (real_data / "MNIST/raw").is_dir():
        pytest.skip("needs $SDGBENCH_DATA/MNIST/raw")
    sets = read(real_data, "mnist").sets
    assert (sets["train"].labels[:5].tolist(), sets["val"].labels[:5].tolist()) == ([5, 0, 4, 1, 9], [7, 2, 1, 0, 4])
    assert np.bincount(sets["train"].labels)[[1, 5]].tolist() == [1127, 863]


def test_the_real_svhn_and_usps_equal_torchvisions_reading(real_data, monkeypatch):
    from torchvision import datasets

    if not all((real_data / name).exists() for name in ("svhn/test_32x32.mat", "usps/usps.t.bz2")):
        pytest.skip("needs SVHN and USPS in $SDGBENCH_DATA")
    monkeypatch.setattr(datasets.svhn, "check_integrity", lambda *_: True)  # a sample has other checksums
    theirs = datasets.SVHN(real_data / "svhn", "test")
    assert_holds(read(real_data, "svhn").sets["test"], theirs.data.transpose(0, 2, 3, 1), theirs.labels)
    theirs = datasets.USPS(real_data / "usps", train=False)
    assert_holds(read(real_data, "usps").sets["test"], theirs.data[..., None], theirs.targets)


def test_names_strays_unpacking_and_line_ends_change_nothing(originals, data):
    for packed in (data / "MNIST/raw").iterdir():
        write(data / "Digits/mnist" / packed.stem.replace("-idx", ".idx"), gzip.decompress(packed.read_bytes()))
    shutil.rmtree(data / "MNIST")
    (data / "svhn/test_32x32.mat").rename(data / "test_32x32.mat")
    (data / "syn").rename(data / "SynthDigits")
    (data / "mnist_m").rename(data / "MNIST-M")
    listing = data / "MNIST-M/mnist_m_test_labels.txt"
    listing.write_bytes(listing.read_bytes().replace(b"\n", b"\r\n"))
    for stray in ("MNIST-M/mnist_m_test/Thumbs.db", "MNIST-M/mnist_m_test/logo.png", "usps/._usps.t.bz2"):
        write(data / stray, b"stray")
    assert fingerprints(data) == fingerprints(originals)


def test_fashion_mnist_is_not_taken_for_mnist(data):
    shutil.copytree(data / "MNIST/raw", data / "raw")
    (data / "MNIST").rename(data / "FashionMNIST")
    with pytest.raises(AbsentError):
        read(data, "mnist")


def test_old_torchvisions_tensors(tmp_path):
    (tmp_path / "MNIST/processed").mkdir(parents=True)
    for name, (pixels, labels) in {"training": GREY, "test": OTHER_GREY}.items():
        torch.save((torch.tensor(pixels[..., 0]), torch.tensor(labels)), tmp_path / f"MNIST/processed/{name}.pt")
    assert_holds(read(tmp_path, "mnist").sets["train"], *GREY)
    assert_holds(read(tmp_path, "mnist").sets["val"], *OTHER_GREY)


def test_m_adas_and_pdens_pickles(tmp_path):
    pickled(tmp_path / "mnist/train.pkl", {"X": GREY[0].astype(float), "y": GREY[1]})
    pickled(tmp_path / "mnist/test.pkl", {b"X": OTHER_GREY[0], b"y": OTHER_GREY[1]})
    pickled(tmp_path / "usps/usps_test_32x32.pkl", {"X": GREY[0] / 255, "y": GREY[1][:, None]})
    pickled(tmp_path / "data/mnist_m-test.pkl", (COLOUR[0].transpose(0, 3, 1, 2), COLOUR[1].tolist()))
    assert_holds(read(tmp_path, "mnist").sets["train"], *GREY)
    assert_holds(read(tmp_path, "mnist").sets["val"], *OTHER_GREY)
    assert_holds(read(tmp_path, "usps").sets["test"], *GREY)
    assert_holds(read(tmp_path, "mnist_m").sets["test"], *COLOUR)
    assert "MNIST-M was read from a converted copy" in read(tmp_path, "mnist_m").notes[0]


def test_digit_five(tmp_path):
    folder, hot = tmp_path / "digit5/Digit-Five", np.eye(10)
    labels = {"label_train": hot[OTHER_GREY[1]], "label_test": hot[GREY[1]]}
    matlab(folder / "mnist_data.mat", train_32=OTHER_GREY[0].reshape(30, -1), test_32=GREY[0][..., 0], **labels)
    labels = {"label_train": hot[OTHER_COLOUR[1]], "label_test": hot[COLOUR[1]]}
    matlab(folder / "mnistm_with_label.mat", train=OTHER_COLOUR[0], test=COLOUR[0], **labels)
    matlab(folder / "syn_number.mat", test_data=COLOUR[0], test_label=np.where(COLOUR[1], COLOUR[1], 10)[:, None])
    svhn(folder / "svhn_test_32x32.mat", *COLOUR)
    svhn(folder / "svhn_train_32x32.mat", *OTHER_COLOUR)
    cells = np.empty((2, 2), object)
    for row, (pixels, digit) in enumerate([OTHER_GREY, GREY]):
        cells[row, 0], cells[row, 1] = pixels.transpose(0, 3, 1, 2) / 255, digit[:, None]
    matlab(folder / "usps_28x28.mat", dataset=cells)
    assert_all_domains(tmp_path)


def test_dassls_export(tmp_path):
    for name in ("mnist", "usps", "svhn", "mnist_m", "syn"):
        train, test = (OTHER_GREY, GREY) if name in ("mnist", "usps") else (OTHER_COLOUR, COLOUR)
        dassl(tmp_path / "digit5" / name / "train_images", *train)
        dassl(tmp_path / "digit5" / name / "test_images", *test)
    assert_all_domains(tmp_path)
    usps = read(tmp_path, "usps")
    assert "JPEGs" in usps.notes[0]
    images = usps.sets["test"]
    assert images.cache_key[:32] != ImageFiles(images.labels, images.root, images.names).cache_key[:32]


def assert_all_domains(data):
    assert_holds(read(data, "mnist").sets["train"], *OTHER_GREY)
    assert_holds(read(data, "mnist").sets["val"], *GREY)
    assert_holds(read(data, "usps").sets["test"], *GREY)
    assert_holds(read(data, "svhn_train").sets["train"], *OTHER_COLOUR)
    for domain in ("svhn", "mnist_m", "syn"):
        assert_holds(read(data, domain).sets["test"], *COLOUR)


def test_digits_dg_is_named_and_not_mixed_with_the_original_svhn(tmp_path):
    train = by_class(tmp_path / "digits_dg/svhn/train", *OTHER_COLOUR)
    assert_holds(read(tmp_path, "svhn_train").sets["train"], *train)
    test = by_class(tmp_path / "digits_dg/svhn/val", *COLOUR)
    assert_holds(read(tmp_path, "svhn").sets["test"], *test)
    assert "a different benchmark" in read(tmp_path, "svhn").notes[0]
    svhn(tmp_path / "svhn/test_32x32.mat", *COLOUR)
    with pytest.raises(AbsentError, match="may share images"):
        read(tmp_path, "svhn_train")


def test_mnist_m_in_class_folders(tmp_path):
    expected = by_class(tmp_path / "MNIST-M/testing", *COLOUR)
    assert_holds(read(tmp_path, "mnist_m").sets["test"], *expected)
    shutil.rmtree(tmp_path / "MNIST-M/testing/4")
    with pytest.raises(InputError, match="no images of the class '4'"):
        read(tmp_path, "mnist_m")


def test_usps_as_a_table(tmp_path):
    np.savetxt(tmp_path / "zip.test.gz", np.column_stack([SMALL[1], signed(SMALL[0])]), "%.4f")
    assert_holds(read(tmp_path, "usps").sets["test"], *SMALL)


def test_libsvm_leaves_out_zeros_and_ten_is_nine(tmp_path):
    write(tmp_path / "usps.t", b"10 1:-1 18:1\n")
    expected = np.full((1, 16, 16, 1), 127, np.uint8)
    expected[0, 0, 0], expected[0, 1, 1] = 0, 255
    assert_holds(read(tmp_path, "usps").sets["test"], expected, [9])


@pytest.mark.parametrize(
    ("images", "labels", "shape"),
    [("usps/test_X", "usps/test_y", (20, 1, 16, 16)), ("test/data", "test/target", (20, 256))],
)
def test_usps_in_hdf5(tmp_path, images, labels, shape):
    with pytest.importorskip("h5py").File(tmp_path / "usps.h5", "w") as file:
        file[images], file[labels] = SMALL[0].reshape(shape) / 255, SMALL[1]
    assert_holds(read(tmp_path, "usps").sets["test"], *SMALL)


def test_hdf5_without_its_library_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    write(tmp_path / "usps.h5", b"\x89HDF")
    with pytest.raises(AbsentError, match="pip install h5py"):
        read(tmp_path, "usps")


def test_originals_are_preferred_even_when_damaged(data):
    dassl(data / "digit5/svhn/test_images", *COLOUR)
    svhn(data / "Digit-Five/svhn_test_32x32.mat", *COLOUR)
    assert_holds(read(data, "svhn").sets["test"], *drawn("svhn"))
    write(data / "svhn/test_32x32.mat", b"<html>")
    with pytest.raises(InputError, match=r"cannot read .*svhn/test_32x32\.mat"):
        read(data, "svhn")


def test_two_copies_must_be_the_same(data):
    shutil.copy(data / "svhn/test_32x32.mat", data)
    assert len(read(data, "svhn").sets["test"]) == 70
    svhn(data / "test_32x32.mat", *COLOUR)
    with pytest.raises(InputError, match="could both be"):
        read(data, "svhn")


def test_fine_tuning_never_gets_the_test_images(data):
    (data / "svhn/train_32x32.mat").unlink()
    with pytest.raises(AbsentError):
        read(data, "svhn_train")
    shutil.copy(data / "svhn/test_32x32.mat", data / "svhn/train_32x32.mat")
    with pytest.raises(InputError, match="holds the test images"):
        read(data, "svhn_train")


@pytest.mark.parametrize("domain", Digits.domains)
def test_an_empty_folder_is_absent(tmp_path, domain):
    (tmp_path / domain).mkdir()
    with pytest.raises(AbsentError):
        read(tmp_path, domain)


def halve(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


IMAGES, LABELS = "MNIST/raw/t10k-images-idx3-ubyte.gz", "MNIST/raw/t10k-labels-idx1-ubyte.gz"
LIST = "mnist_m/mnist_m_test_labels.txt"


@pytest.mark.parametrize(
    ("domain", "name", "damage", "cause"),
    [
        ("mnist", IMAGES, halve, "ended before"),
        ("mnist", IMAGES, lambda path: path.write_bytes(gzip.decompress(path.read_bytes())[:-784]), "announces"),
        ("mnist", IMAGES, lambda path: shutil.copy(path.parents[2] / LABELS, path), "magic number is 2049"),
        ("mnist", LABELS, os.unlink, "lacks"),
        ("mnist", LABELS, lambda path: idx(path.parent, "t10k", GREY[0], GREY[1][:-1]), "20 images and 19 labels"),
        ("svhn", "svhn/test_32x32.mat", halve, "cannot read"),
        ("svhn", "svhn/test_32x32.mat", lambda path: matlab(path, digitStruct=1), "it has no 'X'"),
        ("syn", "syn/synth_test_32x32.mat", lambda path: svhn(path, *COLOUR, zero=11), "one is 11"),
        ("usps", "usps/usps.t.bz2", halve, "ended before"),
        ("usps", "usps/usps.t.bz2", lambda path: path.write_text("0 1:-1"), "between 1 and 10"),
        ("usps", "usps/usps.t.bz2", lambda path: path.write_text("1 0:-1"), "no pixel 0"),
        ("usps", "usps/usps.t.bz2", lambda path: path.write_text("1 1:255"), "from -1 to 1"),
        ("mnist_m", "mnist_m/mnist_m_test/00000003.png", os.unlink, "line 4"),
        ("mnist_m", LIST, os.unlink, "lacks"),
        ("mnist_m", LIST, lambda path: path.write_text("00000000.png 10"), "not a digit"),
        ("mnist_m", LIST, lambda path: path.write_text("00000000.png 1\n00000000.png 2"), "already has the label 1"),
    ],
)
def test_damage_is_named(data, domain, name, damage, cause):
    damage(data / name)
    with pytest.raises(InputError, match=cause) as error:
        read(data, domain)
    assert not isinstance(error.value, AbsentError)
    assert (data / name).name.removesuffix(".gz") in str(error.value)


@pytest.mark.parametrize(
    ("pixels", "labels", "cause"),
    [
        (GREY[0], GREY[1] + 1, "one is 10"),
        (GREY[0], np.zeros((20, 10)), "not one-hot"),
        (GREY[0] / 127.5 - 1, GREY[1], "from -1 to 1, not"),
        (GREY[0].transpose(1, 2, 3, 0), GREY[1], "not a stack"),
    ],
)
def test_a_converted_copy_is_not_guessed_at(tmp_path, pixels, labels, cause):
    pickled(tmp_path / "usps_test_32x32.pkl", {"X": pixels, "y": labels})
    with pytest.raises(InputError, match=cause):
        read(tmp_path, "usps")


@pytest.mark.parametrize(("names", "save"), [("train.pkl test.pkl", pickle.dump), ("training.pt test.pt", torch.save)])
def test_a_pickle_cannot_run_code(tmp_path, names, save):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "mnist").mkdir()
    for name in names.split():
        with (tmp_path / "mnist" / name).open("wb") as file:
            save((Trap(), [0]), file)
    with pytest.raises(InputError, match=r"mnist/train.*mkdir"):
        read(tmp_path, "mnist")
    assert not (tmp_path / "ran").exists()
