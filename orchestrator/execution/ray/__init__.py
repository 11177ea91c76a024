"""Running jobs as Ray Tune trials. No other package imports Ray."""

from orchestrator.offline import keep_offline

keep_offline()
