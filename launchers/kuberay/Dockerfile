# From the project's root: docker build --file launchers/kuberay/Dockerfile --tag sdgbench .
# PyTorch's wheels bring their own CUDA libraries, so the host needs only the driver.
FROM python:3.11-slim

# KubeRay's health probes call wget, torch.compile needs a compiler, and the `corruptions` extra needs libGL.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ libgl1 libglib2.0-0 wget \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/sdgbench
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY models models
COPY orchestrator orchestrator
COPY perturbations perturbations
COPY sdgbench sdgbench
COPY sweeps sweeps
# KubeRay submits the job through the server in ray[default].
RUN pip install --no-cache-dir --constraint constraints.txt ".[corruptions,postgres]" "ray[default]"

# With this file, `ray start --head` does not ask cloud metadata addresses which cloud it is in.
RUN useradd --create-home --uid 1000 sdgbench && echo '{}' > /home/sdgbench/ray_bootstrap_config.yaml
USER 1000
WORKDIR /home/sdgbench
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled
