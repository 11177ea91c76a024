"""Replicas that take turns, and replicas that are connected over loopback. Ray's are in tests/execution."""

import copy
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import pytest
import safetensors.torch
import torch
import torch.distributed as dist

from sdgbench import Method
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.methods.erm import ERM
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.registry import plugins
from sdgbench.orchestrator.registry.catalog import METHODS
from sdgbench.orchestrator.training.device import Device
from sdgbench.orchestrator.training.distributed import as_replica
from sdgbench.orchestrator.training.inputs import worker_dataset
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.loop import train
from sdgbench.orchestrator.training.trainer import Trainer

TWO = "recipe.replicas=2"


class Watched(Method):
    """Only the second replica reaches `spare`, and none reaches `unused`."""

    name = "watched"
    replicates = True

    def __init__(self, setup, *, names_differ: bool = False):
        super().__init__(setup)
        self.spare, self.unused = torch.nn.Parameter(torch.ones(())), torch.nn.Parameter(torch.ones(()))
        self.is_second, self.names_differ, self.seen = False, names_differ, []

    def losses(self, batch):
        self.seen.append((batch.labels, torch.rand(()), torch.rand((), generator=batch.generator)))
        loss = self.cross_entropy(self.model(batch.images), batch.labels)
        if not self.is_second:
            return {"total": loss}
        return {"total": loss + self.spare} | ({"other": loss} if self.names_differ else {})


@pytest.fixture
def worker(cache):
    return WorkerConfig(None, Cache(cache))


@pytest.fixture
def planned(sweep_file):
    def plan(method, *settings, given=()):
        path = sweep_file(f"benchmark: demo\nmethod: {method}\neval_images: 2")
        plugins.load_all(given)
        return replace(make_plan([path], scale="smoke", overrides=settings).runs[0], keep_weights=True)

    return plan


def trainer_of(run, worker):
    return Trainer(run.spec, worker_dataset(run.spec, worker), worker, Device.named("cpu"))


def connected(run, worker):
    store = dist.HashStore()

    def group(rank):
        options = dist.ProcessGroupGloo._Options()
        options._devices = [dist.ProcessGroupGloo.create_device(hostname="127.0.0.1")]
        options._timeout = timedelta(seconds=120)
        return dist.ProcessGroupGloo(store, rank, 2, options)

    trainers = []
    for member in together(group, [0, 1]):
        with as_replica(member):
            trainers.append(trainer_of(run, worker))
    return trainers


def together(function, pair):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(function, pair))


def test_two_replicas_give_the_weights_of_two_parts_and_the_first_ones_statistics(planned, worker):
    def finished(*settings):
        *_, last = train(planned("erm", "crop_area=1", "steps=3", *settings), worker)
        return safetensors.torch.load(last.weights), last.metrics["loss/total"]

    (ours, loss), (theirs, their_loss), (whole, _) = finished(TWO), finished("accumulate=2"), finished()
    assert loss == pytest.approx(their_loss)
    learnt = [key for key in ours if key.endswith(("weight", "bias"))]
    torch.testing.assert_close([ours[key] for key in learnt], [theirs[key] for key in learnt])
    assert not all(torch.allclose(ours[key], whole[key], atol=1e-4) for key in learnt)
    assert {int(value) for key, value in ours.items() if key.endswith("num_batches_tracked")} == {3}


def test_each_has_its_slice_of_the_batch_and_its_own_draws(planned, worker):
    def seen(*settings):
        (trainer := trainer_of(planned("watched", *settings, given=[Watched]), worker)).step()
        return trainer.method.seen

    (second, first), (whole,) = seen(TWO), seen()
    assert torch.cat([first[0], second[0]]).equal(whole[0])
    assert first[1] != second[1]
    assert first[2] != second[2]


def test_connected_replicas_match_those_that_take_turns_and_start_from_the_first_ones_state(planned, worker):
    run = planned("erm", TWO)
    alone, pair = trainer_of(run, worker), connected(run, worker)
    alone.step()
    pair[0].load_state_dict(copy.deepcopy(alone.state_dict()))
    metrics = alone.step(report=True)
    assert together(lambda trainer: trainer.step(report=True), pair) == [pytest.approx(metrics)] * 2
    for trainer in pair:
        torch.testing.assert_close(trainer.method.state_dict(), alone.method.state_dict())


def test_a_parameter_moves_if_any_replica_reaches_it_and_only_then(planned, worker):
    pair = connected(planned("watched", TWO, "lr=0.1", "weight_decay=0.5", given=[Watched]), worker)
    pair[1].method.is_second = True
    together(Trainer.step, pair)
    for trainer in pair:
        # A mean gradient of 0.5, and 0.5 of decay.
        assert (trainer.method.spare.item(), trainer.method.unused.item()) == (pytest.approx(0.9), 1)


def test_losses_of_other_names_are_refused(planned, worker):
    pair = connected(planned("watched", TWO, "names_differ=true", given=[Watched]), worker)
    pair[1].method.is_second = True
    with pytest.raises(InputError, match="losses of the same names"):
        together(Trainer.step, pair)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, method in METHODS.classes.items() if vars(method).get("replicates")])
def test_the_replicas_of_a_method_stay_alike(name, planned, worker):
    small = ("backbone=wideresnet", "wideresnet.depth=10", "wideresnet.width=1", "steps=2", "lr=1e-3")
    first, second = pair = connected(planned(name, TWO, *small, *["generators=2"] * (name == "pden")), worker)
    together(lambda trainer: [trainer.step() for phase in trainer.phases for _ in range(phase.steps)], pair)
    tensors = [[*trainer.method.parameters(), *trainer.method.buffers()] for trainer in (first, second)]
    torch.testing.assert_close(*tensors, rtol=0, atol=0)


class Heir(ERM):
    name = "heir"


@pytest.mark.parametrize(
    ("method", "settings", "words"),
    [
        ("ada", [TWO], "ada cannot be trained with recipe.replicas 2"),
        ("heir", [TWO], "replicates = True"),
        ("erm", ["recipe.replicas=3"], "recipe.replicas 3 must cut batch_size 8"),
        ("erm", [TWO, "accumulate=4"], "times accumulate 4 must cut"),
        ("pden", [TWO], "cannot take turns in one process"),
    ],
)
def test_what_cannot_be_replicated_is_refused(method, settings, words, planned, worker):
    with pytest.raises(InputError, match=words):
        trainer_of(planned(method, *settings, given=[Heir]), worker)


def test_only_more_than_one_changes_the_id(planned):
    assert planned("erm").spec.id == planned("erm", "recipe.replicas=1").spec.id != planned("erm", TWO).spec.id
