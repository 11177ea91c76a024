import pytest
import torch

from sdgbench.orchestrator.methods.erm import ERM
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.registry import plugins
from sdgbench.orchestrator.training.device import Device

DOMAINBED = {"protocol": "domainbed", "source": "photo+sketch"}


def spec(**stated):
    return make_plan({"benchmark": "pacs", "method": "erm"} | stated, scale="small", seeds=1).runs[0].spec


@pytest.mark.parametrize(
    ("stated", "precision"),
    [
        ({}, "bf16"),
        ({"precision": "float32"}, "float32"),
        (DOMAINBED, "float32"),
        (DOMAINBED | {"precision": "bf16"}, "bf16"),
    ],
)
def test_a_device_with_bf16_uses_it_unless_the_sweep_or_domainbeds_protocol_says_otherwise(
    stated, precision, monkeypatch
):
    monkeypatch.setattr(Device, "named", lambda name: Device("cpu", True, torch.channels_last))
    device = Device.for_run("cuda", spec(**stated))
    with device.autocast():
        product = torch.ones(2, 2) @ torch.ones(2, 2)
    assert product.dtype == {"bf16": torch.bfloat16, "float32": torch.float32}[precision]
    assert device.environment()["precision"] == precision


def test_only_a_stated_precision_is_in_the_id():
    assert spec().id == spec(precision="auto").id != spec(precision="float32").id
    assert "precision" not in spec().recipe.hashed


def test_a_plugin_trains_in_the_precision_of_its_baseline_on_a_cpu_too(monkeypatch):
    class Mine(ERM):
        name = "mine"

    monkeypatch.setattr("sdgbench.orchestrator.training.device.cpu_has_bf16", lambda: True)
    plugins.load_all([Mine])
    ours, theirs = (
        Device.for_run("cpu", spec(method=name, image_size=112, batch_size=128)) for name in ("erm", "mine")
    )
    assert (ours.bf16, ours.memory_format) == (True, torch.channels_last)
    assert (theirs.bf16, theirs.memory_format) == (True, torch.contiguous_format)
