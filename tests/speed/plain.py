"""The baseline: CPerb on PACS as a researcher's own script has it. It uses nothing of sdgbench.

A DataLoader over the image files, torchvision's transforms, a pass for each route, float32.
"""

import argparse
import json
import math
import random
import sys
import time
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
GRIDS = {"p2-lr": (1, 2), "p2-ud": (2, 1), "p4": (2, 2), "p9": (3, 3)}  # rows and columns of patches
EPS = 1e-6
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


def cuts(size, parts, at_random):
    if not at_random:
        return [size * i // parts for i in range(1, parts)]
    whole = 2 * parts - 1  # thirds for two parts, and fifths for three
    return [
        int(torch.randint(math.ceil(size * i / whole), size * (i + 1) // whole + 1, ())) for i in range(1, whole, 2)
    ]


def cut_up(x, rows, columns, at_random=False):
    row_cuts, column_cuts = cuts(x.shape[2], rows, at_random), cuts(x.shape[3], columns, at_random)
    return [patch for band in x.tensor_split(row_cuts, 2) for patch in band.tensor_split(column_cuts, 3)]


def styles(patches, correction):
    mu = torch.stack([patch.mean((2, 3)) for patch in patches], 2)
    return mu, torch.stack([(patch.var((2, 3), correction=correction) + EPS).sqrt() for patch in patches], 2)


def restyled(patches, columns, *statistics):
    mu, sigma, beta, gamma = (each[..., None, None].unbind(2) for each in statistics)
    out = [gamma[p] * ((patch - mu[p]) / sigma[p]) + beta[p] for p, patch in enumerate(patches)]
    return torch.cat(
        [torch.cat(out[p : p + columns], 3) for p in range(0, len(out), columns)] if columns > 1 else out, 2
    )


def mixpatch(x, split="p2-ud-random", shuffle=True):
    """Eq. 5-10 as printed, over the patches of the whole batch, with a loop over an image's patches only."""
    batch, channels = x.shape[:2]
    grid, _, kind = split.rpartition("-")
    rows, columns = GRIDS[grid]
    mean_noise, std_noise = torch.randn(2, batch, channels, rows * columns, device=x.device, dtype=x.dtype)
    order = torch.rand(channels, batch * rows * columns, device=x.device, dtype=x.dtype).argsort(1) if shuffle else None
    patches = cut_up(x, rows, columns, kind == "random")
    mu, sigma = styles(patches, 0)
    new_mu, new_sigma = (shuffled(mu, order), shuffled(sigma, order)) if shuffle else (mu, sigma)
    beta = new_mu + mean_noise * (new_mu.var((0, 2), correction=0, keepdim=True) + EPS).sqrt()
    gamma = new_sigma + std_noise * (new_sigma.var((0, 2), correction=0, keepdim=True) + EPS).sqrt()
    return restyled(patches, columns, mu, sigma, beta, gamma)


def cpss(x):
    order, patches = torch.randperm(4 * len(x), device=x.device), cut_up(x, 2, 2)
    mu, sigma = (each.detach() for each in styles(patches, 1))
    return restyled(patches, 2, mu, sigma, *(shuffled(each, order.expand(x.shape[1], -1)) for each in (mu, sigma)))


def dsu(x):
    mu, sigma = x.mean((2, 3), keepdim=True), (x.var((2, 3), keepdim=True) + EPS).sqrt()
    noise = torch.randn(2, *mu.shape, device=x.device, dtype=x.dtype)
    beta = mu + noise[0] * (mu.var(0, keepdim=True) + EPS).sqrt()
    gamma = sigma + noise[1] * (sigma.var(0, keepdim=True) + EPS).sqrt()
    return (x - mu) / sigma * gamma + beta


def shares_and_partners(x):
    alpha = x.new_full((len(x), 1, 1, 1), 0.1)
    return torch.distributions.Beta(alpha, alpha).sample(), torch.randperm(len(x), device=x.device)


def mixstyle(x):
    own, partner = shares_and_partners(x)
    mu, sigma = x.mean((2, 3), keepdim=True).detach(), (x.var((2, 3), keepdim=True) + EPS).sqrt().detach()
    return (x - mu) / sigma * (own * sigma + (1 - own) * sigma[partner]) + own * mu + (1 - own) * mu[partner]


def efdmix(x):
    own, partner = shares_and_partners(x)
    ascending, places = x.flatten(2).sort(dim=2, stable=True)
    return x + (1 - own) * (ascending[partner].gather(2, places.argsort(2)).view_as(x) - x.detach())


def perturbed(x, job):
    known = {"cpss": cpss, "dsu": dsu, "efdmix": efdmix, "mixstyle": mixstyle}
    for name in job.get("feature", ["mixpatch"]):
        x = mixpatch(x, **job.get("mixpatch", {})) if name == "mixpatch" else known[name](x)
    return x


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
                logits.append(after(perturbed(features, job) if "F" in route else features))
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
    lists = {name: [f"{name}_crossval"] + [f"{name}_train"] * (name != job["source"]) for name in DOMAINS}
    start, scores = time.perf_counter(), []
    for step, _ in zip(range(1, job["steps"] + 1), training(net, job), strict=False):
        if step * job["evaluations"] % job["steps"] == 0:
            scores.append({name: accuracy(net.eval(), job, names) for name, names in lists.items()})
            net.train()
    print(json.dumps({"scores": scores, "seconds": time.perf_counter() - start}))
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
