"""A user's average or adapter cannot change the run that it shares, or make it fail."""

from dataclasses import replace

import pytest
import torch
from torch.nn.utils import parameters_to_vector

from sdgbench import Adapter, Average
from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.methods.erm import ERM
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.registry import plugins
from sdgbench.orchestrator.training.device import Device
from sdgbench.orchestrator.training.events import Resumed, Saved
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.loop import train

DEMO = {"benchmark": "demo", "method": "erm", "steps": 4, "batch_size": 8, "image_size": 8, "eval_images": 8}
DEMO |= {"seeds": 1, "keep_weights": True, "evaluations": 2}
SCORE = "accuracy_8/noisy"


class Meddling(Average):
    name = "meddling"

    def __init__(self, run, *, how: str = "eval"):
        super().__init__(run)
        self.how = how

    def observe(self, step, trained):
        with torch.no_grad():
            match self.how:
                case "eval":
                    trained.eval()
                case "scale":
                    for tensor in trained.state_dict().values():
                        tensor *= 2
                case "method":
                    self.run.method.eval().requires_grad_(False)
                case "hook":
                    trained.classifier.register_forward_hook(lambda _, __, logits: -logits)
                case "double":
                    trained.double()
                case "view":
                    parameters_to_vector([*trained.parameters(), *self.run.copy(trained).parameters()])
        torch.set_grad_enabled(False)

    def model(self, trained):
        trained.classifier.weight.data.neg_()
        return trained


class Faulty(Average):
    name = "faulty"

    def __init__(self, run, *, step: int = 0):
        super().__init__(run)
        self.step = step

    def observe(self, step, trained):
        if step == self.step:
            raise KeyError("lost")

    def model(self, trained):
        return trained.state_dict()


class Wrong(Adapter):
    name = "wrong"

    def __init__(self, model, *, how: str = "raises"):
        super().__init__(model)
        self.how = how

    def predict(self, images):
        logits = self.model(images)
        if self.how == "raises":
            raise ValueError("no luck")
        if self.how == "view":
            return logits + 0 * self.model.before(images, self.model.default_position).view(8, -1).sum()
        return logits[:, 1:] if self.how == "short" else logits.tolist()


class Viewing(ERM):
    name = "viewing"

    def losses(self, batch):
        features = self.model.before(batch.images, self.model.default_position)
        return {"total": super().losses(batch)["total"] + features.view(len(features), -1).mean()}


@pytest.fixture
def worker(cache):
    plugins.load_all([Meddling, Faulty, Wrong, Viewing])
    return WorkerConfig(None, Cache(cache))


def planned(*rows, **settings):
    (run,) = make_plan(DEMO | settings | {"rows": {f"row {n}": row for n, row in enumerate([{}, *rows])}}).runs
    return replace(run, evaluations=[each for each in run.evaluations if each.domain == "noisy"])


def average(name, **settings):
    return {"scoring.average": {"name": name} | settings}


def adapter(how):
    return {"scoring.adapt": {"name": "wrong", "how": how}}


def test_an_average_cannot_change_training_or_another_average(worker):
    ema = average("ema", decay=0.5)
    *_, alone = train(planned(ema), worker)
    ways = [average("meddling", how=how) for how in ("eval", "scale", "method", "hook", "double")]
    *_, last = train(planned(*ways, ema), worker)
    assert (last.error, last.weights) == ("", alone.weights)
    assert alone.averages.items() < last.averages.items()
    assert {k: v for k, v in alone.metrics.items() if not k.startswith("speed/")}.items() < last.metrics.items()
    assert last.weights not in last.averages.values()


def test_a_readout_that_fails_loses_only_its_own_scores_also_after_a_resume(worker, tmp_path):
    failing = [*map(adapter, ["raises", "short", "list"]), average("faulty", step=1), average("faulty")]
    run, file = planned(*failing, average("ema")), tmp_path / "saved.pt"
    next(each for each in train(run, replace(worker, checkpoint_seconds=0), checkpoint_file=file) if each == Saved(3))
    _, resumed, *_, last = train(run, worker, checkpoint_file=file)
    assert isinstance(resumed, Resumed)
    assert [key.split("-")[0] for key in last.metrics if f"/{key}".endswith(f"/{SCORE}")] == [SCORE, "ema"]
    for said in (
        "wrong: ValueError: no luck",
        "wrong: predict must return logits of the shape [8, 10], and returned the shape [8, 9]",
        "and returned list",
        "faulty: KeyError: 'lost'",
        "faulty: model must return a network",
    ):
        assert said in last.error
    assert 'raise ValueError("no luck")' in last.traceback


def test_a_users_code_may_view_maps_and_weights_where_ours_uses_channels_last(worker, monkeypatch):
    monkeypatch.setattr(Device, "named", lambda name: Device("cpu", False, torch.channels_last))
    *_, last = train(planned(average("meddling", how="view"), adapter("view")), worker)
    assert (last.error, sum(key.endswith(f"/{SCORE}") for key in last.metrics)) == ("", 2)
    assert SCORE in list(train(planned(method="viewing"), worker))[-1].metrics
