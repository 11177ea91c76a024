"""Running jobs as Ray Tune trials. No other package imports Ray."""

from sdgbench.orchestrator.offline import keep_offline

keep_offline()
