import pytest

from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.loop import train
from tests import miniature


def test_a_run_logs_the_plain_mean_and_the_pooled_accuracy(tmp_path, cache):
    """Every image of the targets is the same, so the model gives them all one class, be it either."""
    for number in range(20):
        miniature.image(tmp_path / "day" / ["owl", "tit"][number % 2] / f"{number}.png")
    same = (tmp_path / "day/owl/0.png").read_bytes()
    for folder, count in {"dusk/owl": 1, "dusk/tit": 3, "night/owl": 12, "night/tit": 4}.items():
        (tmp_path / folder).mkdir(parents=True)
        for number in range(count):
            (tmp_path / folder / f"{number}.png").write_bytes(same)
    sweep = {"benchmark": {"name": "folder", "path": str(tmp_path)}, "source": "day", "method": "erm"}
    recipe = {"backbone": "convnet", "image_size": 16, "batch_size": 4, "steps": 1, "eval_images": None}
    (run,) = make_plan([sweep | recipe]).runs
    scores = list(train(run, WorkerConfig(None, Cache(cache))))[-1].metrics
    assert scores["accuracy/target_mean"] == pytest.approx(50)
    assert scores["accuracy/target_mean/pooled"] == pytest.approx({25: 65, 75: 35}[scores["accuracy/dusk"]])
