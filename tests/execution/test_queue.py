from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.execution.failure import failure
from sdgbench.orchestrator.execution.queue import Queue
from sdgbench.orchestrator.execution.replicas import replica_notes
from sdgbench.orchestrator.execution.resources import Node, ResourceRequest, TrialResources, share_for
from sdgbench.orchestrator.launch.pending import missing_jobs
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.runs.cost import workload
from sdgbench.orchestrator.training.events import GPU_MEMORY, Diverged, Failed, Finished, Saved, Started
from sdgbench.orchestrator.training.job import Job

JOBS = [Job(run) for run in make_plan(["pden-few-shot"], seeds=1).runs]
NODES = [Node("head", 0, 0), Node("small", 4, 0), Node("big", 16, 2)]


@pytest.mark.parametrize(
    ("asked", "share", "slots"),
    [
        ({}, TrialResources(8, 1), 2),
        ({"device": "CPU"}, TrialResources(1, 0), 20),
        ({"gpus_per_trial": 0, "cpus_per_trial": 5}, TrialResources(5, 0), 3),
        ({"gpus_per_trial": 0.5}, TrialResources(4, 0.5), 4),
        ({"gpus_per_trial": 0.4}, TrialResources(4, 0.4), 4),
        ({"gpus_per_trial": 0.1}, TrialResources(1, 0.1), 16),
        ({"cpus_per_trial": 99, "autoscale": True, "address": "auto"}, TrialResources(99, 1), 0),
    ],
)
def test_shares(asked, share, slots):
    assert share_for(ResourceRequest(**asked), NODES) == share
    assert share.slots(NODES) == slots


def test_a_share_must_fit_one_node_and_not_their_sum():
    with pytest.raises(InputError, match="more than the 16 CPUs of big"):
        share_for(ResourceRequest(device="cpu", cpus_per_trial=17), NODES)
    with pytest.raises(InputError, match="needs --device"):
        share_for(ResourceRequest(address="auto", autoscale=True), NODES[:1])


def test_the_next_run_starts_while_the_last_is_stored_and_its_children_do_not():
    parent, other = [job for job in map(Job, make_plan(["pden-few-shot"], seeds=2).runs) if not job.run.spec.parent][:2]
    child = next(job for job in JOBS if job.run.spec.parent == parent.run.spec)
    queue = Queue([parent, child, other], TrialResources(4, 0), ResourceRequest(max_concurrent=1))
    first, finished = queue.start(NODES), Finished(1, {})
    assert queue.start(NODES) is None
    queue.free_worker(first, finished)
    second = queue.start(NODES)
    assert second.job == other
    queue.hear(second, finished)
    assert (queue.start(NODES), queue.is_done) == (None, False)
    queue.hear(first, finished)
    assert queue.start(NODES).job == child


@given(st.randoms(use_true_random=False), st.integers(0, 2), st.sampled_from([None, 1, 3]))
def test_whatever_befalls_the_attempts_each_job_ends_once_and_after_its_parent(random, retries, cap):
    queue = Queue(JOBS, TrialResources(4, 0), ResourceRequest(retries=retries, max_concurrent=cap))
    started, ended = Counter(), {}
    while not queue.is_done:
        while attempt := queue.start(NODES):
            spec = attempt.job.run.spec
            assert spec.id not in ended
            assert spec.parent is None or isinstance(ended[spec.parent.id], Finished)
            started[spec.id] += 1
        assert 1 <= len(queue.live) <= (cap or 5 + 1)
        attempt = random.choice(queue.live)
        event = queue.hear(attempt, random.choice([Finished(1, {}), Finished(1, {}), Diverged(1), Failed("boom", "")]))
        if not getattr(event, "retried", None):
            ended[attempt.job.run.spec.id] = event
    for spec in (job.run.spec for job in JOBS):
        assert (spec.id in ended) == (spec.parent is None or isinstance(ended[spec.parent.id], Finished))
        assert started[spec.id] <= retries + 1
        assert started[spec.id] == retries + 1 or not isinstance(ended.get(spec.id), Failed)


def attempts(share, events):
    """The shares of the attempts at one job, if each tells these events."""
    queue, shares = Queue(JOBS[:1], share, ResourceRequest(retries=1)), []
    while attempt := queue.start(NODES):
        shares.append(attempt.share.gpus)
        for event in events:
            queue.hear(attempt, event)
    return shares


def test_a_full_card_doubles_the_share_and_uses_no_retry_until_it_is_whole():
    assert attempts(TrialResources(1, 0.2), [Failed("full", "", "gpu memory")]) == [0.2, 0.4, 1]
    assert attempts(TrialResources(1, 0.2), [Failed("boom", "")]) == [0.2, 0.2]


def test_a_trial_that_gets_more_of_a_card_gets_its_cores_too():
    runs = make_plan(["table-01"], seeds=1, only=["row=ERM", "source=photo,sketch"]).runs
    queue, shares = Queue([Job(run) for run in runs], TrialResources(8, 1), ResourceRequest()), []
    queue.hear(queue.start(NODES), Finished(1, {GPU_MEMORY: 0.1}))
    while attempt := queue.start(NODES):
        shares.append(attempt.share)
        queue.hear(attempt, Failed("full", "", "gpu memory"))
    assert shares == [TrialResources(2, 0.25), TrialResources(4, 0.5), TrialResources(8, 1)]


@pytest.mark.parametrize(("is_timed", "shared"), [(False, "true"), (True, "false")])
def test_a_run_says_whether_it_shares_its_gpu_and_a_timed_one_never_does(is_timed, shared):
    runs = make_plan(["table-01"], seeds=1, only=["row=ERM", "source=photo,sketch"]).runs
    queue = Queue([Job(run) for run in runs], TrialResources(8, 1), ResourceRequest(is_timed=is_timed))
    queue.hear(queue.start(NODES), Finished(1, {GPU_MEMORY: 0.1}))
    assert queue.hear(queue.start(NODES), Started({})).environment == {"hardware.shared_gpu": shared}


def test_a_whole_card_that_is_full_is_tried_again_only_after_progress_and_the_error_has_the_cure():
    full = failure(torch.OutOfMemoryError("CUDA out of memory"))
    assert attempts(TrialResources(1, 1), [Saved(5), full]) == [1, 1]
    queue = Queue(JOBS[:1], TrialResources(1, 1), ResourceRequest())
    assert "set accumulate or recipe.replicas" in queue.hear(queue.start(NODES), full).error
    assert queue.is_done


def test_a_card_that_takes_one_process_ends_all_sharing_and_costs_no_retry():
    busy = failure(RuntimeError("CUDA error: CUDA-capable device(s) is/are busy or unavailable"))
    jobs = [Job(run) for run in make_plan(["demo"], seeds=1).runs[:2]]
    queue = Queue(jobs, TrialResources(1, 0.25), ResourceRequest(gpus_per_trial=0.25, retries=0))
    assert "whole GPU" in queue.hear(queue.start(NODES), busy).retried
    again, other = queue.start(NODES), queue.start(NODES)
    assert (again.job, again.share.gpus, other.share.gpus) == (jobs[0], 1, 1)
    assert not queue.hear(again, busy).retried


@pytest.mark.parametrize("other", ["benchmark: office-home", "benchmark: pacs\ntrain_images: 64"])
def test_what_one_dataset_took_of_a_card_says_nothing_of_another(other, sweep_file):
    same = "\nmethod: erm\nbackbone: resnet18\nweights: none\nimage_size: 224\nbatch_size: 32"
    first, second = (make_plan([sweep_file(text + same)], seeds=1).runs for text in ("benchmark: pacs", other))
    assert workload(first[0].spec) == workload(second[0].spec)
    queue = Queue([Job(run) for run in (first[0], second[0], first[1])], TrialResources(8, 1), ResourceRequest())
    queue.hear(queue.start(NODES), Finished(1, {GPU_MEMORY: 0.1}))
    assert [queue.start(NODES).share.gpus for _ in range(2)] == [1, 0.25]


def test_replicas_hold_whole_cards_and_must_fit_the_nodes_together():
    def job(count, **options):
        return Job(make_plan(["demo"], seeds=1, overrides=[f"recipe.replicas={count}"]).runs[0], **options)

    half, request = TrialResources(4, 0.5), ResourceRequest()
    queue = Queue([job(2), job(2, from_weights=True), job(2)], half, request)
    assert [queue.start(NODES).share, queue.start(NODES).share] == [TrialResources(4, 1, 2), half]
    assert queue.start(NODES) is None
    with pytest.raises(InputError, match="needs 4 times 4 CPUs and 1 GPU at once"):
        replica_notes([job(4)], half, request, NODES)
    assert "take turns" in replica_notes([job(4)], half, ResourceRequest(executor="local"), NODES)[0]


def test_a_checkpoint_that_gets_no_further_earns_no_retry():
    assert len(attempts(TrialResources(1, 0), [Saved(5), Failed("boom", "")])) == 2


@pytest.mark.parametrize(
    ("asked", "need", "later"),
    [
        ({}, 0.6, TrialResources(8, 1)),
        ({}, 0.4, TrialResources(4, 0.5)),
        ({}, 0.25, TrialResources(2, 0.33)),
        ({}, 0.01, TrialResources(2, 0.25)),
        ({"cpus_per_trial": 3}, 0.4, TrialResources(3, 0.5)),
        ({"gpus_per_trial": 1}, 0.1, TrialResources(8, 1)),
    ],
)
def test_a_card_is_shared_once_a_run_of_the_same_workload_was_measured(asked, need, later):
    runs = make_plan(["table-01"], seeds=1, only=["row=ERM,CPerb", "source=photo,sketch"]).runs
    request = ResourceRequest(max_concurrent=1, **asked)
    queue, shares = Queue([Job(run) for run in runs], whole := share_for(request, NODES), request), []
    while attempt := queue.start(NODES):
        shares.append(attempt.share)
        queue.hear(attempt, Finished(1, {GPU_MEMORY: need}))
    assert shares == [whole, later, whole, later]


def test_the_longest_runs_of_a_seed_start_first(store):
    jobs = missing_jobs(make_plan(["table-01"], seeds=2, only=["row=ERM,CPerb", "source=photo,sketch"]), {}, store)
    # Sketch has over twice Photo's images, and CPerb takes over three times ERM's passes.
    order = [("cperb", "sketch"), ("cperb", "photo"), ("erm", "sketch"), ("erm", "photo")]
    assert [(j.run.spec.seed, j.run.spec.method.name, j.run.spec.source) for j in jobs] == [
        (s, *o) for s in (0, 1) for o in order
    ]
