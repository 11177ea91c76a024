import pytest


@pytest.mark.parametrize("often", ["scoring.every=1", "evaluations=1000000000000"])
@pytest.mark.parametrize("verb", ["plan", "run"])
def test_more_evaluations_than_memory_holds_are_refused(command, tmp_path, verb, often):
    done = command(verb, "demo", "--set", f"steps={10**12}", "--set", often)
    assert done.returncode == 2
    assert "would be evaluated 1,000,000,000,000 times" in done.stderr
    assert not list(tmp_path.iterdir())
