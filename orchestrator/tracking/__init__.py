"""Where runs are kept: a store with MLflow inside, or a folder that `train` wrote."""

from sdgbench.orchestrator.support.offline import keep_offline

keep_offline()
