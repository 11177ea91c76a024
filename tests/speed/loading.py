"""An epoch of ImageNet's training batches, with no network: our stream, and torchvision's DataLoader."""

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

from sdgbench.models.backbone import IMAGENET
from sdgbench.models.convnet import ConvNet
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.data.framing import Framing
from sdgbench.orchestrator.data.images import ImageFiles
from sdgbench.orchestrator.methods.base import Setup
from sdgbench.orchestrator.methods.erm import ERM
from sdgbench.orchestrator.recipe import Recipe
from sdgbench.orchestrator.training.batches import training_batches
from sdgbench.orchestrator.training.device import Device
from sdgbench.orchestrator.training.heap import keep_freed_memory
from sdgbench.orchestrator.training.inputs import Framed
from tests.speed.plain import TENSOR
from tests.speed.steps import taking_turns

IMAGES, BATCH, SIZE = 1024, 64, 224
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def write_photos(pacs, folder):
    """JPEGs of ImageNet's usual 500 x 375 px, and about its 110 kB. Each is a mosaic of six of PACS's photos."""
    photos = [np.asarray(Image.open(path).convert("RGB")) for path in sorted(pacs.glob("images/photo/*/*"))[::8]]
    random = np.random.RandomState(0)
    (folder / "class").mkdir(parents=True)
    for number in range(IMAGES):
        rows = [np.hstack([photos[each] for each in row]) for row in random.randint(len(photos), size=(2, 3))]
        Image.fromarray(np.vstack(rows)[:375, :500]).save(folder / f"class/{number}.jpg", quality=97)


def ours(folder, cores):
    names = np.array([f"class/{number}.jpg".encode() for number in range(IMAGES)])
    images = ImageFiles(np.zeros(IMAGES, np.int64), folder, names)
    assert images.fingerprint  # from now on each file is checked as it is read, as in a run
    source, device = Framed(images, Framing(SIZE, SIZE, "random", 0.08)), Device.named(DEVICE)
    recipe = Recipe(batch_size=BATCH, epochs=1, lr=1, schedule="constant", image_size=SIZE, crop_area=0.08, flip=True)
    model, cache = ConvNet(1, IMAGENET).to(DEVICE), Cache(folder, workers=cores)
    method = ERM(Setup(model, torch.nn.Identity(), flip=True))
    keep_freed_memory(method)  # as a trainer does with batches of this size
    while True:
        for (batch,) in training_batches(source, (SIZE, SIZE), recipe, 0, cache, device, IMAGES // BATCH, method):
            (batch.images - model.mean) / model.std  # our networks do this, and the other side's loader
        yield


def data_loader(folder, cores):
    views = transforms.Compose([transforms.RandomResizedCrop(SIZE), transforms.RandomHorizontalFlip(), TENSOR])
    options = {"num_workers": cores, "persistent_workers": True, "pin_memory": DEVICE == "cuda"}
    loader = DataLoader(ImageFolder(folder, views), BATCH, shuffle=True, **options)
    while True:
        for images, _ in loader:
            images.to(DEVICE, non_blocking=True)
        yield


def epoch_seconds(pacs, scratch, cores, rounds):
    write_photos(pacs, folder := scratch / "photos")
    theirs = data_loader(folder, cores)
    next(theirs)  # so that its workers start from a process that our side has not changed
    return taking_turns({"ours": ours(folder, cores), "DataLoader": theirs}, rounds)
