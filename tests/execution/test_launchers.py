"""The Slurm script under a real Slurm, whose two nodes are network namespaces of this machine."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import psutil
import pytest
import yaml

from sdgbench.orchestrator.cli.process import stopping_as_on_ctrl_c
from tests.execution.rig import ROOT, needs_namespaces, two_machines
from tests.support import running, wait_for

CONFIGURATION = """
ClusterName=test
SlurmctldHost=n1
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
ReturnToService=2
MailProg=/bin/true
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SchedulerParameters=sched_interval=1,batch_sched_delay=0
KillWait=2
GresTypes=gpu
NodeName=n[1-2] CPUs=1 Gres=gpu:1
PartitionName=all Nodes=ALL Default=YES
"""
# Each daemon gets its node's name, and a list of the nodes, without changing the machine's own.
NAMED = 'hostname "$1" && mount --bind "$2" /etc/hosts && shift 2 && exec "$@"'


@pytest.fixture
def slurm(project, tmp_path):
    """Runs a Slurm command on the first node."""
    (tmp_path / "slurm.conf").write_text(CONFIGURATION.format(folder=tmp_path))
    (tmp_path / "gres.conf").write_text("Name=gpu File=/dev/zero\n")  # Slurm only needs a device to name
    (tmp_path / "hosts").write_text("127.0.0.1 localhost\n10.9.0.1 n1\n10.9.0.2 n2\n")
    env = project.env | {"SLURM_CONF": str(tmp_path / "slurm.conf")}
    env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), env["PATH"]])
    with ExitStack() as held:
        n1, n2 = (
            (*inside, "unshare", "--uts", "--mount", "sh", "-c", NAMED, "sh", name, tmp_path / "hosts")
            for name, inside in zip(("n1", "n2"), held.enter_context(two_machines()), strict=True)
        )

        def call(*line):
            done = subprocess.run([*n1, *map(str, line)], cwd=project.folder, env=env, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            return done.stdout.strip()

        for daemon in [(*n1, "slurmctld"), (*n1, "slurmd"), (*n2, "slurmd")]:
            held.enter_context(running(*daemon, "-D", env=env))
        wait_for(lambda: call("sinfo", "--noheader", "--format=%t %D") == "idle 2", 60)
        try:
            yield call
        finally:
            call("scancel", "--me")
            wait_for(lambda: not call("squeue", "--noheader"), 90)


@pytest.mark.slow
@needs_namespaces
@pytest.mark.skipif(not shutil.which("slurmctld"), reason="needs Debian's slurm-wlm package")
def test_the_slurm_script_requeues_at_its_time_limit_and_finishes_the_sweep(project, slurm, undisturbed):
    def state():
        return slurm("squeue", "--noheader", "--states=all", "--format=%T")

    project.hold(10)
    options = ("--parsable", "--nodes=2", "--gpus=2", "--cpus-per-task=1", f"--output={project.log}")
    job = slurm(
        "sbatch", *options, ROOT / "launchers/slurm.sh", *project.line[1:], "--only", "row=Scripted", "--seeds", 1
    )
    wait_for(lambda: project.held(10) or state() == "FAILED", 300)
    assert "Checking 2 nodes" in project.log.read_text()
    given = psutil.Process(*project.held(10)).parent().environ()  # Ray's own process on that node
    assert [given[f"{maker}_VISIBLE_DEVICES"] for maker in ("CUDA", "ROCR", "HIP")] == ["0"] * 3
    # Slurm now finds the limit near, and sends the signal itself.
    slurm("scontrol", "update", f"JobId={job}", "EndTime=now+110")
    wait_for(lambda: state() == "PENDING")
    assert "interrupted" in {run["state"] for run in project.status()}

    project.hold(None)
    slurm("scontrol", "update", f"JobId={job}", "StartTime=now", "TimeLimit=60")
    assert wait_for(lambda: {state()} & {"COMPLETED", "FAILED"}, 400) == {"COMPLETED"}, project.log.read_text()
    assert "resumed at step 10" in project.log.read_text()
    assert project.has_results_of(undisturbed, 1)


def test_the_ray_job_plans_and_names_the_tested_ray(command):
    job = yaml.safe_load((ROOT / "launchers/kuberay/rayjob.yaml").read_text())["spec"]
    assert "1,152 runs" in command("plan", *shlex.split(job["entrypoint"])[2:]).stdout
    assert f"ray=={job['rayClusterSpec']['rayVersion']}" in (ROOT / "constraints.txt").read_text().split()
    assert job["rayClusterSpec"]["authOptions"] == {"mode": "token"}


@pytest.mark.parametrize(("given", "seen"), [("2,5", ["0", "1"]), ("", [])])
def test_ray_takes_the_amd_cards_that_slurm_names(given, seen):
    from sdgbench.orchestrator.execution.ray.rocm import name_cards_for_ray  # which keeps Ray offline, so comes first

    amd = pytest.importorskip("ray._private.accelerators.amd_gpu").AMDGPUAcceleratorManager
    with mock.patch.dict(os.environ, ROCR_VISIBLE_DEVICES=given):
        os.environ.pop("HIP_VISIBLE_DEVICES", None)
        with pytest.raises(RuntimeError, match="ROCR_VISIBLE_DEVICES"):
            amd.get_current_process_visible_accelerator_ids()
        name_cards_for_ray()
        assert amd.get_current_process_visible_accelerator_ids() == seen


def test_a_ray_job_can_be_stopped_although_it_starts_with_ctrl_c_blocked():
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        with pytest.raises(KeyboardInterrupt), stopping_as_on_ctrl_c():
            signal.raise_signal(signal.SIGTERM)
    finally:
        signal.sigtimedwait([signal.SIGINT], 0)
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
