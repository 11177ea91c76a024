import hashlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sdgbench import MixPatch
from sdgbench.orchestrator.planning.expand.expansion import Expansion
from sdgbench.orchestrator.planning.sweep.loading import load
from tests.planning.support import RSC_RECIPE


def run_id(*overrides, scale="small"):
    """The id of one point of the full grid, with the overrides applied."""
    point = ["source=photo", "split=p2-ud-random", "lambda=5", "position=layer1", "scope=image"]
    (block,) = Expansion(load("full-grid"), scale, None, [*point, *overrides]).blocks  # a plan refuses unused keys
    (spec,) = block.specs(*block.points).values()
    return spec.id


def test_ids_are_pinned():
    """A change here orphans every stored run. Only raising a revision may do that."""
    assert run_id("steps=100") == "88b0b33afa120553"
    assert run_id(*RSC_RECIPE, scale="paper") == "a1fdcb4b9e611e6a"
    assert run_id(scale="smoke") == "043647b930fb7041"
    assert run_id("steps=100", "feature=dsu+mixpatch") == "c96d5332057d9dab"


def test_the_id_is_the_documented_hash():
    text = (
        '[[["pacs",1,{}],["recipe",1,{"accumulate":1,"batch_size":32,"brightness":0.0,"contrast":0.0,"crop_area":0.8,'
        '"epochs":null,"flip":true,"head_lr_factor":1.0,"image_size":64,"label_smoothing":0.0,"lr":0.004,'
        '"momentum":0.9,"nesterov":false,"padding":0,"schedule":"cosine","steps":500,"train_images":null,'
        '"weight_decay":0.0005}],'
        '["resnet18",1,{"weights":"microsoft/resnet-18"}],["erm",1,{}]],"photo",0]'
    )
    assert run_id("method=erm") == hashlib.sha256(text.encode()).hexdigest()[:16]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (["routes=O"], ["method=erm", "split=p4-equal", "lambda=1", "position=layer3"]),
        (["lambda=0"], ["consistency=false", "lambda=7"]),
        (["lambda=0"], ["lambda=-0.0"]),
        (["routes=O+I"], ["routes=I", "feature=dsu", "position=layer4", "probability=0.5"]),
        (["routes=O+F"], ["routes=[f, o]", "jitter=0.1"]),
        (["feature=dsu"], ["feature=dsu", "split=p9-equal", "shuffle=no"]),
        (["mixpatch.shuffle=false"], ["feature={name: MixPatch, shuffle: off}"]),
        ([], ["eval_images=10", "evaluations=7", "drops=0.5"]),
        ([], ["lambda=5.0", "lr=4e-3", "split=P2_UD_Random", "position=Layer1", "source=Photo"]),
    ],
)
def test_settings_without_effect_and_other_spellings_share_a_run(one, other):
    assert run_id(*one) == run_id(*other)


CHANGES = [
    *["source=sketch", "seed=1", "split=p4-equal", "lambda=1", "position=layer2", "lr=0.01", "shuffle=false"],
    *["scope=batch", "eps=1e-5", "feature=dsu+mixpatch", "routes=O+F+F+I+IF", "jitter=0.2", "greyscale=0.2"],
    *["probability=0.5", "batch_norm=joint", "image_size=96", "batch_size=16", "epochs=100", "momentum=0.5"],
    *["weight_decay=0", "schedule=step", "crop_area=0.5", "flip=false", "weights=none"],
    *["accumulate=2", "train_images=99", "nesterov=true", "padding=2", "head_lr_factor=2", "label_smoothing=0.1"],
]


@given(st.lists(st.sampled_from(CHANGES), unique=True, max_size=5), st.sampled_from(CHANGES))
def test_every_effective_setting_changes_the_id_and_order_does_not(chosen, extra):
    assert run_id(*chosen) == run_id(*reversed(chosen))
    assert (run_id(*chosen, extra) == run_id(*chosen)) == (extra in chosen)


def test_all_single_changes_are_different_runs():
    changes = [*CHANGES, "feature=mixpatch+dsu", "steps=101"]
    assert len({run_id(), *map(run_id, changes)}) == len(changes) + 1


def test_a_weights_file_counts_by_content_not_by_path(tmp_path):
    for name, content in {"a.pth": b"one", "b.pth": b"one", "c.pth": b"two"}.items():
        (tmp_path / name).write_bytes(content)
    a, b, c = (run_id(f"weights={tmp_path}/{name}.pth") for name in "abc")
    assert a == b != c


def test_a_revision_renames_only_the_runs_that_use_the_part(monkeypatch):
    cperb, erm = run_id(), run_id("method=erm")
    monkeypatch.setattr(MixPatch, "revision", 2)
    assert run_id() != cperb
    assert run_id("method=erm") == erm
