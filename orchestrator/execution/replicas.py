"""What a trial with several replicas holds. Imports no Ray."""

from collections import Counter
from collections.abc import Sequence

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.execution.resources import Node, ResourceRequest, TrialResources
from sdgbench.orchestrator.runs.replicas import replica_count
from sdgbench.orchestrator.training.job import Job


def share_of(job: Job, share: TrialResources, request: ResourceRequest) -> TrialResources:
    """Each replica has a whole card, since NCCL refuses two on one."""
    count = 1 if request.is_local else _count(job)
    return share if count == 1 else TrialResources(share.cpus, float(share.gpus > 0), count)


def replica_notes(
    jobs: Sequence[Job], share: TrialResources, request: ResourceRequest, nodes: Sequence[Node]
) -> list[str]:
    """Raises if a trial's replicas do not fit the nodes together."""
    replicated = [job for job in jobs if _count(job) > 1]
    if request.is_local:
        return ["The replicas of a run take turns in this process."] * bool(replicated)
    shares = Counter(share_of(job, share, request) for job in replicated)
    for each in shares:
        if not (each.slots(nodes) or request.autoscale):
            raise InputError(
                f"a run with recipe.replicas {each.replicas} needs {each} at once, which is more than "
                f"{'the cluster' if request.address else 'this machine'} has. With --executor local, the replicas "
                "take turns on one device."
            )
    return [f"With replicas, {count:,} of the trials will hold {each}." for each, count in shares.items()]


def _count(job: Job) -> int:
    return 1 if job.from_weights else replica_count(job.run.spec)
