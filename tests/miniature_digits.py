"""Miniature digit datasets in their original formats."""

import bz2
import gzip
import struct
import zlib

import numpy as np
from PIL import Image
from scipy.io import savemat


def drawn(name, count=70, side=32, channels=3):
    """Images of dim noise and their digits. Digit d has a white bar on the left, d + 1 rows from the top."""
    random = np.random.RandomState(zlib.crc32(name.encode()))
    labels = random.permutation(count) % 10
    pixels = random.randint(0, 100, (count, side, side, channels), np.uint8)
    pixels[np.arange(count), labels + 1, : side // 2] = 255
    return pixels, labels


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def matlab(path, **variables):
    path.parent.mkdir(parents=True, exist_ok=True)
    savemat(path, variables)


def idx(folder, split, pixels, labels):
    images = struct.pack(">4I", 2051, *pixels.shape[:3]) + pixels.tobytes()
    digits = struct.pack(">2I", 2049, len(labels)) + labels.astype(np.uint8).tobytes()
    write(folder / f"{split}-images-idx3-ubyte.gz", gzip.compress(images, 1, mtime=0))
    write(folder / f"{split}-labels-idx1-ubyte.gz", gzip.compress(digits, 1, mtime=0))


def svhn(path, pixels, labels, zero=10):
    matlab(path, X=pixels.transpose(1, 2, 3, 0), y=np.where(labels == 0, zero, labels).astype(np.uint8)[:, None])


def signed(pixels):
    """USPS's rows from -1 to 1, a little above each byte so that truncation gives it back."""
    return ((pixels.reshape(len(pixels), -1) + 0.25) / 127.5 - 1).clip(max=1)


def digits(folder):
    """All six domains in `folder`, which is `--data`: 70 images a set, and 120 in `svhn_train`."""
    for split in ("train", "t10k"):
        idx(folder / "MNIST/raw", split, *drawn(split, side=28, channels=1))
    svhn(folder / "svhn/test_32x32.mat", *drawn("svhn"))
    svhn(folder / "svhn/train_32x32.mat", *drawn("svhn_train", 120))
    svhn(folder / "syn/synth_test_32x32.mat", *drawn("syn"), zero=0)

    pixels, labels = drawn("mnist_m")
    (folder / "mnist_m/mnist_m_test").mkdir(parents=True)
    for number, image in enumerate(pixels):
        Image.fromarray(image).save(folder / f"mnist_m/mnist_m_test/{number:08}.png")
    listing = "".join(f"{number:08}.png {label}\n" for number, label in enumerate(labels))
    (folder / "mnist_m/mnist_m_test_labels.txt").write_text(listing)

    pixels, labels = drawn("usps", side=16, channels=1)
    rows = (" ".join(f"{place}:{value:.6f}" for place, value in enumerate(row, start=1)) for row in signed(pixels))
    text = "".join(f"{label + 1} {row}\n" for label, row in zip(labels, rows, strict=True))
    write(folder / "usps/usps.t.bz2", bz2.compress(text.encode()))
    return folder
