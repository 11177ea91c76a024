"""The store, and MLflow inside it. No other package imports MLflow."""

from sdgbench.orchestrator.support.offline import keep_offline

keep_offline()
