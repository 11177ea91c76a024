"""Running jobs as Ray Tune trials. No other package imports Ray."""

from sdgbench.orchestrator.execution.ray.rocm import name_cards_for_ray
from sdgbench.orchestrator.support.offline import keep_offline

keep_offline()
name_cards_for_ray()
