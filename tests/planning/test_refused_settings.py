"""What is said of a value that is too large, and of a key that does not exist."""

import pytest

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.planning.sweep import assignments
from tests.planning.support import spec_of


@pytest.mark.parametrize("key", ["steps", "epochs", "batch_size", "evaluations", "tuning_steps"])
def test_a_number_of_400_digits_is_refused(key):
    with pytest.raises(InputError, match=f"{key} is too large"):
        spec_of({"method": "erm", key: 10**400})


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *[(far, None) for far in ("checkpoint", "grad_clip", "delta", "recipe.grad_clip", "patience")],
        ("drop_outs", "dropout"),
        *[("optimizer", "optimiser"), ("epoch", "epochs"), ("cperb.lamda", "cperb.lambda"), ("sorce", "source")],
    ],
)
def test_only_a_close_key_is_suggested(typed, meant):
    with pytest.raises(InputError) as error:
        assignments.choose_key(typed)
    assert (f"Did you mean {meant!r}" in str(error.value)) if meant else ("Did you mean" not in str(error.value))
