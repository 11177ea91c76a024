"""A miniature SYNTHIA-SEQS in the real layout, with 16-bit label images."""

import struct
import zlib

import numpy as np
from PIL import Image

SEQUENCES = [
    *(f"SYNTHIA-SEQS-01-{weather}" for weather in ("DAWN", "FOG", "SPRING")),
    *(f"SYNTHIA-SEQS-{n}-{weather}" for n in ("02", "04") for weather in ("DAWN", "FOG", "NIGHT", "SPRING", "WINTER")),
]
FRAMES, LABELS = "RGB/Stereo_Left/Omni_F", "GT/LABELS/Stereo_Left/Omni_F"
IDS = [*range(13), 15]


def label_png(path, ids):
    """Three channels of 16 bits, which Pillow cannot write: the class, an instance and zero."""
    ids = np.asarray(ids)
    pixels = np.stack([ids, ids + 300, ids * 0], axis=2).astype(">u2")
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", ids.shape[1], ids.shape[0], 16, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels)),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def sequence(root, frames):
    """Frames of 128 x 64 in blocks of 16 x 16. A block's red is 16 times its id, and the rest is noise."""
    random = np.random.RandomState(zlib.crc32(root.name.encode()))
    (root / FRAMES).mkdir(parents=True)
    for number in range(frames):
        blocks = np.dstack([16 * random.choice(IDS, (4, 8)), random.randint(0, 256, (4, 8, 2))])
        pixels = blocks.repeat(16, axis=0).repeat(16, axis=1).astype(np.uint8)
        Image.fromarray(pixels).save(root / FRAMES / f"{number:06}.png")
        label_png(root / LABELS / f"{number:06}.png", pixels[:, :, 0].astype(int) // 16)
    return root


def synthia(folder):
    """All 13 domains in `folder`, which is `--data`: sources of 16 frames and targets of 3."""
    for name in SEQUENCES:
        sequence(folder / "synthia" / name, 16 if "-01-" in name else 3)
    return folder
