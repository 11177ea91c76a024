"""Training one run with plain PyTorch: a job goes in, events come out. Neither Ray nor MLflow is needed."""
