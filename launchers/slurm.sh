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

# It finds the GPUs that Slurm gives it. This script runs on the first host, and so does the driver.
be_node() {
    local role=(--port "$2")
    if [[ $SLURMD_NODENAME != "$1" ]]; then
        until (: <"/dev/tcp/$1/$2") 2>/dev/null; do sleep 1; done
        role=(--address "$1:$2")
    fi
    PYTHONUNBUFFERED=1 sdgbench node --ip "$SLURMD_NODENAME" --cpus "$3" "${role[@]}"
    echo "$SLURMD_NODENAME: its Ray has ended"
}

# One step for all nodes. A step on a single node would ask that node for all the GPUs of `sbatch --gpus=N`.
srun --nodes="${#hosts[@]}" --ntasks="${#hosts[@]}" --ntasks-per-node=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    --kill-on-bad-exit=0 --wait=0 \
    bash -c "$(declare -f be_node)"'; be_node "$@"' bash "${hosts[0]}" "$port" "$SLURM_CPUS_PER_TASK" >>"$log" 2>&1 &

until (($(grep -c 'Ray runtime started' "$log") >= ${#hosts[@]})); do
    if [[ -z $(jobs -rp) ]] || grep -q 'its Ray has ended' "$log"; then
        cat "$log" >&2
        exit 1
    fi
    sleep 1
done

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
