"""What each replica but the first does. It only takes the steps, and neither scores nor saves."""

from collections.abc import Iterator

from sdgbench.orchestrator.runs.planned import PlannedRun
from sdgbench.orchestrator.training.device import Device, compile_obstacle
from sdgbench.orchestrator.training.events import Event, Finished
from sdgbench.orchestrator.training.inputs import worker_dataset
from sdgbench.orchestrator.training.job import WorkerConfig, is_compilable
from sdgbench.orchestrator.training.trainer import Trainer


def follow(run: PlannedRun, worker: WorkerConfig) -> Iterator[Event]:
    """Its first step takes over the first replica's state, and so goes on from that one's checkpoint."""
    device, dataset = Device.for_run(worker.device, run.spec), worker_dataset(run.spec, worker)
    compiles = worker.compiles(run) and is_compilable(run.spec) and not compile_obstacle(worker.device)
    trainer = Trainer(run.spec, dataset, worker, device, compile=compiles)
    total = sum(phase.steps for phase in trainer.phases)
    while trainer.state.step < total:
        trainer.step()
        trainer.state.recent.clear()
    yield Finished(total, {})
