"""A run never starts from other weights than its id names."""

import hashlib
from importlib.metadata import version

import pytest

from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.training import inputs
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.loop import train


@pytest.mark.parametrize("while_reading", [False, True])
def test_a_weights_file_that_changed_after_planning_is_refused(tmp_path, monkeypatch, while_reading):
    file = tmp_path / "w.pth"
    file.write_bytes(b"first")
    plan = make_plan({"benchmark": "demo", "method": "erm", "backbone": "resnet18", "weights": file}, scale="smoke")
    spec = plan.runs[0].spec
    dataset = inputs.Dataset(spec.benchmark, None)
    monkeypatch.setattr(inputs, "build_backbone", lambda *arguments: arguments[-1].read_bytes())
    assert dataset.backbone(spec, plan.weight_files) == b"first"

    if while_reading:
        monkeypatch.setattr(inputs, "build_backbone", lambda *arguments: file.write_bytes(b"second"))
    else:
        file.write_bytes(b"second")
    with pytest.raises(InputError, match=r"w\.pth have changed since the runs were planned with sha256:"):
        dataset.backbone(spec, plan.weight_files)


def test_a_run_records_which_file_a_hub_name_meant_and_refuses_a_damaged_download(tmp_path):
    digest = hashlib.sha256(b"downloaded").hexdigest()
    (blob := tmp_path / "blobs" / digest).parent.mkdir()
    blob.write_bytes(b"downloaded")
    (link := tmp_path / "model.safetensors").symlink_to(blob)
    (run,) = make_plan({"benchmark": "demo", "method": "erm", "backbone": "resnet18", "weights": "a/b"}, seeds=1).runs
    events = train(run, WorkerConfig(None, Cache(tmp_path), weight_files={"a/b": link}))
    tags = next(events).environment
    assert (tags["pretrained_checksum"], tags["version.timm"]) == (f"sha256:{digest}", version("timm"))
    blob.write_bytes(b"down\0\0\0\0\0\0\0")
    with pytest.raises(InputError, match=f"{blob} are damaged"):
        next(events)
