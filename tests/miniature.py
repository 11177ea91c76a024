"""Miniature datasets in the real layouts. With `lists`, the folder of the real name lists, the file names are real."""

import gzip
import pickle
import tarfile
import zlib
from itertools import groupby

import numpy as np
from PIL import Image
from scipy.io import savemat

from tests.miniature_digits import digits
from tests.miniature_synthia import synthia

PACS_DOMAINS = ["art_painting", "cartoon", "photo", "sketch"]
PACS_CLASSES = ["dog", "elephant", "giraffe", "guitar", "horse", "house", "person"]
CORRUPTIONS = [
    *["gaussian_noise", "shot_noise", "impulse_noise", "defocus_blur", "glass_blur", "motion_blur", "zoom_blur"],
    *["snow", "frost", "fog", "brightness", "contrast", "elastic_transform", "pixelate", "jpeg_compression"],
    *["speckle_noise", "gaussian_blur", "spatter", "saturate"],
]
WNIDS = {0: "n01440764", 6: "n01498041", 11: "n01531178"}  # the last two are in ImageNet-A


def image(path, size=(24, 20)):
    """Noise that depends on the file's name and folder alone, so that layouts can be compared."""
    path.parent.mkdir(parents=True, exist_ok=True)
    random = np.random.RandomState(zlib.crc32(f"{path.parent.name.lower()}/{path.stem}".encode()))
    Image.fromarray(random.randint(0, 256, (size[1], size[0], 3), np.uint8)).save(path)


def birds(folder, count=20):
    """Two domains, each with red owls and green tits, in noise."""
    random = np.random.RandomState(0)
    for domain in ("day", "night"):
        for channel, name in enumerate(("owl", "tit")):
            (folder / domain / name).mkdir(parents=True)
            for number in range(count):
                pixels = random.randint(0, 64, (16, 16, 3), np.uint8)
                pixels[..., channel] += 160
                Image.fromarray(pixels).save(folder / domain / name / f"{number:02}.png")
    return folder


def pacs(data):
    """For each class, two training images and one for validation."""
    (data / "pacs/splits").mkdir(parents=True)
    for domain in PACS_DOMAINS:
        lines = {"train": [], "crossval": []}
        for label, name in enumerate(PACS_CLASSES, start=1):
            for number in range(3):
                path = f"{domain}/{name}/{number}.png"
                image(data / "pacs/images" / path, (20 + len(domain), 20))
                lines["train" if number else "crossval"].append(f"{path} {label}\n")
        for split in lines:
            (data / f"pacs/splits/{domain}_{split}_kfold.txt").write_text("".join(lines[split]))
    return data


def cifar10(data):
    """Image i of a batch has the label i, and red, green and blue planes of i, i + 10 and i + 20."""
    folder = data / "cifar-10-batches-py"
    folder.mkdir(parents=True)
    rows = np.repeat(np.arange(10)[:, None] + [0, 10, 20], 1024, axis=1).astype(np.uint8)
    for name in ["test_batch", *(f"data_batch_{number}" for number in range(1, 6))]:
        (folder / name).write_bytes(pickle.dumps({b"data": rows, b"labels": list(range(10))}, protocol=2))


def cifar_c(data, classes=10, count=10):
    """Each image's first pixel holds its corruption's number, its severity and its label."""
    folder = data / f"CIFAR-{classes}-C"
    folder.mkdir(parents=True)
    labels = np.tile(np.arange(count) % classes, 5).astype(np.uint8)
    np.save(folder / "labels.npy", labels)
    (folder / "README.txt").write_text("not a corruption")
    for number, name in enumerate(CORRUPTIONS):
        pixels = np.random.RandomState(number).randint(0, 256, (5 * count, 32, 32, 3), np.uint8)
        pixels[:, 0, 0] = np.stack([np.full(5 * count, number), np.arange(5 * count) // count + 1, labels], axis=1)
        np.save(folder / f"{name}.npy", pixels)


def office_home(data, lists=None):
    for domain in ["Art", "Clipart", "Product", "Real World"]:
        names = [(name, f"{number:05}.jpg") for name in ("TV", "Table", "Alarm_Clock") for number in range(1, 5)]
        if lists:
            lines = (lists / f"office_home/{domain.replace(' ', '_')}.txt").read_text().splitlines()
            paths = [line.rpartition(" ")[0].split("/")[-2:] for line in lines]
            names = [path for _, group in groupby(paths, lambda path: path[0]) for path in list(group)[:2]]
        for name, file in names:
            image(data / "OfficeHomeDataset_10072016" / domain / name / file)


def domainnet_lists(lists):
    with tarfile.open(lists / "domainnet/official_lists.tar.xz") as archive:
        return {member.name: archive.extractfile(member).read().decode().splitlines() for member in archive}


def domainnet(data, lists=None):
    real = domainnet_lists(lists) if lists else {}
    (data / "domainnet/splits").mkdir(parents=True)
    for domain in ["real", "painting", "infograph", "clipart", "sketch", "quickdraw"]:
        for part in ("train", "test"):
            classes = {"aircraft_carrier": 0, "t-shirt": 327, "The_Eiffel_Tower": 308}
            lines = [f"{domain}/{name}/{part}_{n}.jpg {label}" for name, label in classes.items() for n in range(3)]
            lines = real.get(f"{domain}_{part}.txt", lines)
            lines = lines[:: max(1, len(lines) // 40)]
            (data / f"domainnet/splits/{domain}_{part}.txt").write_text("\n".join(lines))
            for line in lines:
                image(data / "domainnet" / line.rpartition(" ")[0])


def imagenet(data, lists=None, targets=("c", "a", "stylized")):
    val = [(f"ILSVRC2012_val_{label:08}.JPEG", wnid) for label, wnid in WNIDS.items()]
    if lists:
        wnids = [line.split()[0] for line in (lists / "imagenet/synset_words.txt").read_text().splitlines()]
        lines = gzip.decompress((lists / "imagenet/val.txt.gz").read_bytes()).decode().splitlines()[:8]
        val = [(line.split()[0], wnids[int(line.split()[1])]) for line in lines]
    for name, wnid in val:
        image(data / "imagenet/val" / wnid / name, (40, 30))
        for number in range(4):
            image(data / "imagenet/train" / wnid / f"{wnid}_{number}.JPEG", (30, 50))
        if "stylized" in targets:
            image(data / "stylized-imagenet/val" / wnid / name.replace(".JPEG", ".png"))
        for corruption in CORRUPTIONS[:15] * ("c" in targets):
            for severity in "12345":
                image(data / "ImageNet-C" / corruption / severity / wnid / name)
    if "a" in targets:
        for wnid in (WNIDS[6], WNIDS[11]):
            image(data / "imagenet-a" / wnid / "0.000116_digital clock _ digital clock_0.865662.jpg")
        (data / "imagenet-a/README.txt").write_text("not a class")


def market_names(lists):
    return gzip.decompress((lists / "market1501/full_file_names.txt.gz").read_bytes()).decode().split()


def market(data, lists=None):
    names = [f"bounding_box_train/{p:04}_c{c}s1_000451_03.jpg" for p in (2, 7, 10) for c in (1, 2, 3)]
    names += [f"query/{p:04}_c1s1_001051_00.jpg.jpg" for p in (1, 3)]
    names += [f"bounding_box_test/{p}_c{c}s1_000151_01.jpg" for p in ("-1", "0000", "0001", "0003") for c in (1, 2)]
    if lists:
        real = [name for name in market_names(lists) if name.endswith(".jpg")]
        names = [n for n in real if int(n.split("/")[1].partition("_")[0]) in range(1, 12)]
        names += [n for n in real if n.split("/")[1].startswith(("-1_", "0000_"))][::400]
    for name in names:
        image(data / "market1501/Market-1501-v15.09.15" / name, (8, 16))


def grid(data, lists=None):
    """Returns each split's training people."""
    root = data / "grid/underground_reid"
    names = [f"{person:04}_{camera}_25004_107_32_106_221.jpeg" for person in range(1, 13) for camera in (1, 2)]
    names.append("0000_3_25698_101_16_87_246.jpeg")
    splits = [[(split + k) % 12 + 1 for k in range(6)] for split in range(10)]
    if lists:
        names = sorted({name for path in lists.glob("grid/grid-cv0-*") for name in path.read_text().split()})
        trains = [(lists / f"grid/grid-cv{split}-train.txt").read_text().split() for split in range(10)]
        splits = [sorted({int(name[:4]) for name in train}) for train in trains]
    for person, group in groupby(names, lambda name: name[:4]):
        for number, name in enumerate(group):
            image(root / ("probe" if number == 0 and person != "0000" else "gallery") / name, (8, 16))
    cells = np.empty((1, 10), object)
    for split, people in enumerate(splits):
        cells[0, split] = {"first": 0, "second": 0, "idxtrain": np.array(people)}
    savemat(root / "features_and_partitions.mat", {"trainIdxAll": cells})
    return splits


def every_benchmark(data, real):
    """Links to the real PACS and CIFAR in `real`, and miniatures with the real names for the rest."""
    data.mkdir()
    for name in ("pacs", "cifar-10-batches-py", "cifar-100-python"):
        (data / name).symlink_to(real / name)
    cifar_c(data, 10)
    cifar_c(data, 100)
    for write in (office_home, domainnet, imagenet, market, grid):
        write(data, real / "lists")
    digits(data)
    synthia(data)
    return data
