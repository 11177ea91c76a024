"""The store, and MLflow inside it. No other package imports MLflow."""

from orchestrator.offline import keep_offline

keep_offline()
