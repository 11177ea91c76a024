"""Steps a second: ours, the plain loop's and the bare network's, taking turns."""

import json
import subprocess
import sys
import time

import torch
from torch.nn.functional import cross_entropy

from sdgbench import MixPatch
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.training.device import Device
from sdgbench.orchestrator.training.events import Progress
from sdgbench.orchestrator.training.loop import train
from tests.speed import plain

REPORTS = 50  # of a run's progress
# The plain script's augmentation, which PACS's own defaults are not at every scale.
PLAIN_VIEWS = ["crop_area=0.8", "recipe.translation=0", "cperb.strong_view=colour"]


def ours(row, settings, worker, scale, turn):
    """The real loop, with its data, views and reports. Yields after each turn."""
    settings = [*PLAIN_VIEWS, *settings, f"steps={REPORTS * turn}", "evaluations=1"]
    (run,) = make_plan(["table-01"], scale=scale, seeds=1, overrides=settings, only=[f"row={row}", "source=photo"]).runs
    yield from (None for event in train(run, worker) if isinstance(event, Progress))


def bare(job):
    """The limit: the layers before the cut for two views and those after it for four routes, each as one batch.

    Nothing is loaded, augmented or perturbed, and batch norm does not tell the routes apart.
    """
    device, net = Device.named(job["device"]), plain.pretrained(job)
    device.place(net)
    before, after = (
        torch.compile(half) if device.type == "cuda" else half for half in plain.halves(net, job["position"])
    )
    images = device.lay_out(
        torch.randn(2 * job["batch_size"], 3, job["image_size"], job["image_size"], device=device.type)
    )
    labels = torch.randint(7, (4 * job["batch_size"],), device=device.type)
    optimiser = torch.optim.SGD(net.parameters(), 1e-4, momentum=0.9, weight_decay=5e-4, fused=True)
    while True:
        with device.autocast():
            loss = cross_entropy(after(torch.cat([before(images)] * 2)), labels)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        yield


def plain_apart(job, turn):
    """In a process of its own, since our loop changes how its process reuses memory."""
    line = [sys.executable, plain.__file__, json.dumps(job), "--on-request"]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as script:
        while True:
            print(turn, file=script.stdin, flush=True)
            assert script.stdout.readline() == "done\n"
            yield


def repeated(steps, turn):
    while True:
        for _ in range(turn):
            next(steps)
        yield


def forward_and_backward(perturb, job):
    """On the map of `layer1`."""
    side = job["image_size"] // 4
    x = torch.randn(job["batch_size"], 64, side, side, device=job["device"]).relu().requires_grad_()
    gradient = torch.randn_like(x)
    while True:
        torch.autograd.grad(perturb(x), x, gradient)
        yield


def taking_turns(runners, rounds, warm_up=True):
    """Each one's seconds for a turn. The order alternates."""
    seconds = {name: [] for name in runners}
    for number in range(-warm_up, rounds):
        for name in list(runners)[:: -1 if number % 2 else 1]:
            start = time.perf_counter()
            next(runners[name])
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            seconds[name] += [time.perf_counter() - start] * (number >= 0)
    return seconds


def step_seconds(job, worker, scale, turn, rounds):
    runners = {
        "ours": ours("CPerb", [f"{name}={job[name]}" for name in ("position", "batch_size")], worker, scale, turn),
        "plain": plain_apart({"threads": torch.get_num_threads()} | job, turn),
        "bare": repeated(bare(job), turn),
    }
    return {name: [each / turn for each in times] for name, times in taking_turns(runners, rounds).items()}


def erm_seconds(job, worker, scale, turn, rounds):
    """As DomainBed trains ERM: with Adam, batches of 32 at 224 px, and loader processes."""
    own = {"image_size": 224, "batch_size": 32, "optimiser": "adam"}
    job = job | own | {"routes": ["O"], "lambda": 0, "workers": max(job["workers"], 2)}
    runners = {
        "ours": ours("ERM", [*(f"{name}={value}" for name, value in own.items()), "lr=5e-5"], worker, scale, turn),
        "plain": plain_apart(job, turn),
    }
    return {name: [each / turn for each in times] for name, times in taking_turns(runners, rounds).items()}


def mixpatch_seconds(job, turn, rounds):
    perturbations = {"ours": MixPatch(scope="batch"), "literal": plain.mixpatch}
    runners = {name: repeated(forward_and_backward(each, job), turn) for name, each in perturbations.items()}
    return {name: [each / turn for each in times] for name, times in taking_turns(runners, rounds).items()}
