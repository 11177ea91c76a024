"""The baseline: CPerb on PACS as a researcher's own script has it. It uses nothing of sdgbench.

A DataLoader over the image files, torchvision's transforms, a pass for each route, float32.
"""

import argparse
import json
import math
import random
import sys
from functools import partial
from pathlib import Path

import torch
import torchvision
from PIL import Image
from torch import nn
from torch.nn.functional import cross_entropy, kl_div
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

DOMAINS = ["art_painting", "cartoon", "photo", "sketch"]
TENSOR = transforms.Compose([transforms.ToTensor(), transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))])


class Listed(Dataset):
    def __init__(self, root, lists, views, sample=None):
        lines = [
            line.split() for name in lists for line in (root / f"splits/{name}_kfold.txt").read_text().splitlines()
        ]
        self.items = [(root / "images" / path, int(label) - 1) for path, label in lines]
        if sample and sample < len(self.items):
            self.items = random.Random(0).sample(self.items, sample)
        self.views = views

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        path, label = self.items[index]
        return [TENSOR(view) for view in self.views(Image.open(path).convert("RGB"))], label


class TrainingViews:
    def __init__(self, size, strong):
        self.weak = transforms.Compose(
            [transforms.RandomResizedCrop(size, (0.8, 1)), transforms.RandomHorizontalFlip()]
        )
        changes = [
            transforms.RandomHorizontalFlip(),
            transforms.ColorJitter(*[0.4] * 4),
            transforms.RandomGrayscale(0.1),
        ]
        self.strong = transforms.Compose(changes) if strong else None

    def __call__(self, image):
        weak = self.weak(image)
        return [weak, self.strong(weak)] if self.strong else [weak]


def resized(size, image):
    return [image.resize((size, size), Image.Resampling.BILINEAR)]


def shuffled(statistic, order):
    batch, channels, count = statistic.shape
    return statistic.transpose(0, 1).flatten(1).gather(1, order).view(channels, batch, count).transpose(0, 1)


def mixpatch(x, split="p2-ud-random", shuffle=True, eps=1e-6):
    """Eq. 5-10 as printed, over the patches of the whole batch, with a loop over an image's patches only."""
    batch, channels, height, width = x.shape
    count = 4 if split == "p4-equal" else 2
    mean_noise, std_noise = torch.randn(2, batch, channels, count, device=x.device, dtype=x.dtype)
    order = torch.rand(channels, batch * count, device=x.device, dtype=x.dtype).argsort(dim=1) if shuffle else None
    if split == "p4-equal":
        patches = [patch for band in x.tensor_split([height // 2], 2) for patch in band.tensor_split([width // 2], 3)]
    else:
        patches = x.tensor_split([int(torch.randint(math.ceil(height / 3), 2 * height // 3 + 1, ()))], 2)
    mu = torch.stack([patch.mean((2, 3)) for patch in patches], 2)
    sigma = torch.stack([(patch.var((2, 3), correction=0) + eps).sqrt() for patch in patches], 2)
    new_mu, new_sigma = (shuffled(mu, order), shuffled(sigma, order)) if shuffle else (mu, sigma)
    beta = new_mu + mean_noise * (new_mu.var((0, 2), correction=0, keepdim=True) + eps).sqrt()
    gamma = new_sigma + std_noise * (new_sigma.var((0, 2), correction=0, keepdim=True) + eps).sqrt()
    mu, sigma, beta, gamma = (each[..., None, None].unbind(2) for each in (mu, sigma, beta, gamma))
    out = [gamma[p] * ((patch - mu[p]) / sigma[p]) + beta[p] for p, patch in enumerate(patches)]
    return torch.cat([torch.cat(out[:2], 3), torch.cat(out[2:], 3)] if count == 4 else out, 2)


def dsu(x, eps=1e-6):
    mu, sigma = x.mean((2, 3), keepdim=True), (x.var((2, 3), keepdim=True) + eps).sqrt()
    beta, gamma = (each + torch.randn_like(each) * (each.var(0, keepdim=True) + eps).sqrt() for each in (mu, sigma))
    return (x - mu) / sigma * gamma + beta


def halves(net, position):
    layers = [*net.children()]
    cut = [name for name, _ in net.named_children()].index(position) + 1
    return nn.Sequential(*layers[:cut]), nn.Sequential(*layers[cut:-1], nn.Flatten(), net.fc)


def cperb_loss(logits, labels, weight):
    loss = sum(cross_entropy(each, labels) for each in logits) / len(logits)
    predictions = [each.softmax(1) for each in logits] if weight else []
    mean = sum(predictions) / len(logits)
    for each in predictions:
        middle = ((each + mean) / 2).clamp(min=1e-12).log()
        loss += weight * (kl_div(middle, each, reduction="batchmean") + kl_div(middle, mean, reduction="batchmean")) / 2
    return loss


def training(net, job):
    """Yields after each step."""
    before, after = halves(net, job["position"])
    perturb = dsu if job.get("feature") == "dsu" else partial(mixpatch, **job.get("mixpatch", {}))
    views = TrainingViews(job["image_size"], strong=any("I" in route for route in job["routes"]))
    images = Listed(Path(job["root"]), [f"{job['source']}_train"], views)
    on_gpu, workers = job["device"] == "cuda", job["workers"]
    options = {"num_workers": workers, "persistent_workers": workers > 0, "pin_memory": on_gpu}
    loader = DataLoader(images, job["batch_size"], shuffle=True, drop_last=True, **options)
    if job.get("optimiser") == "adam":
        optimiser = torch.optim.Adam(net.parameters(), 5e-5, weight_decay=5e-4)
    else:
        optimiser = torch.optim.SGD(net.parameters(), 0.004, momentum=0.9, weight_decay=5e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, job["steps"])
    while True:
        for pair, labels in loader:
            pair = [view.to(job["device"], non_blocking=True) for view in pair]
            logits = []
            for route in job["routes"]:
                features = before(pair["I" in route])
                logits.append(after(perturb(features) if "F" in route else features))
            optimiser.zero_grad()
            cperb_loss(logits, labels.to(job["device"], non_blocking=True), job["lambda"]).backward()
            optimiser.step()
            schedule.step()
            yield


@torch.no_grad()
def accuracy(net, job, lists):
    images = Listed(Path(job["root"]), lists, partial(resized, job["image_size"]), job["eval_images"])
    loader = DataLoader(images, 128, num_workers=job["workers"])
    hits = sum((net(batch.to(job["device"])).argmax(1).cpu() == labels).sum() for (batch,), labels in loader)
    return 100 * int(hits) / len(images)


def pretrained(job):
    torch.backends.cudnn.benchmark = True
    net = torchvision.models.resnet18(num_classes=7)
    net.load_state_dict(torch.load(job["weights"]))
    return net.to(job["device"])


def main(job):
    torch.set_num_threads(job["threads"])
    net = pretrained(job)
    for _ in zip(range(job["steps"]), training(net, job), strict=False):
        pass
    net.eval()
    lists = {name: [f"{name}_crossval"] + [f"{name}_train"] * (name != job["source"]) for name in DOMAINS}
    print(json.dumps({name: accuracy(net, job, names) for name, names in lists.items()}))
    torch.save(net.state_dict(), job["out"])


def step_on_request(job):
    """Each line of input is a number of steps to take."""
    torch.set_num_threads(job["threads"])
    steps = training(pretrained(job), job)
    for line in sys.stdin:
        for _ in range(int(line)):
            next(steps)
        if job["device"] == "cuda":
            torch.cuda.synchronize()
        print("done", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("job", type=json.loads)
    parser.add_argument("--on-request", action="store_true")
    given = parser.parse_args()
    (step_on_request if given.on_request else main)(given.job)
