#!/usr/bin/env bash
# Runs sdgbench on a Ray cluster made of the allocation. Its arguments are those of `sdgbench run`:
#
#     sbatch --nodes=4 --gpus-per-node=2 launchers/slurm.sh full-grid --data /datasets --store /project/store
#
# Activate sdgbench's environment first. Two minutes before its time limit the job stops and queues itself again.
#
#SBATCH --job-name=sdgbench
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --time=24:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

mapfile -t hosts < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=$((20000 + SLURM_JOB_ID % 10000))
head="${hosts[0]}:$port"

# A token for this job alone, so that nobody else on the network can run code on its nodes.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN
# Ray's folder is shared by all users of a machine unless each job has its own.
export RAY_TMPDIR="/tmp/ray-$SLURM_JOB_ID"

requeue=false
trap 'requeue=true; kill -TERM "${driver:-}" 2>/dev/null || true' USR1
log=$(mktemp)
trap 'kill $(jobs -p) 2>/dev/null || true; rm -f "$log"' EXIT

# `sbatch --gpus=N` counts over all nodes, and srun would ask each node for all N. Without it, a step gets its node's.
unset SLURM_GPUS

# It finds the GPUs that Slurm gives the step.
start_node() {
    PYTHONUNBUFFERED=1 srun --nodes=1 --ntasks=1 --nodelist="$1" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
        sdgbench node --ip "$1" --cpus "$SLURM_CPUS_PER_TASK" "${@:2}" >>"$log" 2>&1 &
}

await_nodes() {
    until (($(grep -c 'Ray runtime started' "$log") >= $1)); do
        if (($(jobs -rp | wc -l) < $1)); then
            cat "$log" >&2
            exit 1
        fi
        sleep 1
    done
}

# This script runs on the first host, and so does the driver.
start_node "${hosts[0]}" --port "$port"
await_nodes 1
for host in "${hosts[@]:1}"; do
    start_node "$host" --address "$head"
done
await_nodes "${#hosts[@]}"

status=1
if ! $requeue; then
    sdgbench run "$@" --address "$head" &
    driver=$!
    # A signal ends the first wait early.
    wait "$driver" || true
    wait "$driver" && status=0 || status=$?
fi
if $requeue && ((status == 1)); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
