import pytest
import torch

from sdgbench.orchestrator.planning.plan import make_plan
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
