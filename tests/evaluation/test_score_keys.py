import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sdgbench.orchestrator.evaluation.scores import ScoreKey

# As stores of format 1 spell them.
STORED = {
    "accuracy/sketch": ScoreKey("accuracy", "sketch"),
    "accuracy_500/source_val": ScoreKey("accuracy", "source_val", images=500),
    "stage_3/accuracy_32/svhn": ScoreKey("accuracy", "svhn", images=32, readout="stage_3"),
    "accuracy_64/cifar10_c/fog/5": ScoreKey("accuracy", "cifar10_c", ("fog", "5"), 64),
    "mCE/imagenet_c": ScoreKey("mCE", "imagenet_c"),
    "stage_2/calibration": ScoreKey("calibration", "", readout="stage_2"),
}


@pytest.mark.parametrize(("stored", "key"), STORED.items())
def test_a_key_keeps_its_stored_spelling(stored, key):
    assert (str(key), ScoreKey.parse(stored)) == (stored, key)


def test_a_number_in_a_benchmarks_name_for_a_score_is_no_sample_size():
    key = ScoreKey.named("top_5/sketch", 500)
    assert (key.metric, str(key), str(key.on_validation)) == ("top_5", "top_5_500/sketch", "top_5_500/source_val")


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["stage_3", "top_5", "top_05", "a_", "_7", "accuracy", "x y", "5"]), min_size=1))
def test_reading_a_stored_key_loses_nothing(parts):
    assert str(ScoreKey.parse("/".join(parts))) == "/".join(parts)
