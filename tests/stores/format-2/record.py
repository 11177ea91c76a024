"""How this folder was recorded, with the code of commit 20d45ad. See ../README.md."""

import contextlib
import json
import os
import shutil
import sqlite3
import sys
import threading
from pathlib import Path

import noisy
from sdgbench.orchestrator.tracking.writer import Writer

import sdgbench
from sdgbench.orchestrator.cli.app import main
from sdgbench.orchestrator.launch import trials
from sdgbench.orchestrator.training.events import Progress, Saved

KEPT = ("kept.yaml", "--plugin", "steady.py", "--cpus-per-trial", "1")
RUN = ("run", *KEPT, "--executor", "local")
SECOND_SEED = ("--seeds", "2", "--only", "row=ERM,Averaged,Steady")


def command(*words):
    sys.argv = ["sdgbench", *words]
    # That commit's `train` raises an AttributeError for a search's table, after it has stored every run.
    with contextlib.suppress(SystemExit, AttributeError):
        main()


def killed_at_step_28(method, *words):
    """With every result still in the spool, as when MLflow cannot be reached."""

    def keep(job, event, *rest):
        if not isinstance(event, Progress) or event.step % 15 == 0:  # each would be two more files
            original(job, event, *rest)
        if isinstance(event, Saved) and job.run.spec.method.name == method and event.step == 28:
            os._exit(0)

    if os.fork():
        os.wait()
        return
    original, trials._keep = trials._keep, keep
    Writer.write = lambda *_: threading.Event().wait()
    command(*words, "--checkpoint-every", "0")
    os._exit(1)


def scores(store):
    runs = sdgbench.load_runs(store).set_index("id")
    return runs[["loss/total", "accuracy_32/target_mean"]].to_dict("index")


command(*RUN, "--store", "store")
command("run", "weighty.yaml", "--executor", "local", "--cpus-per-trial", "1", "--store", "store")
sdgbench.run(noisy.SWEEP, plugins=[noisy.Noisy], store="store", executor="local", cpus_per_trial=1)
sdgbench.report(["kept", "weighty", "classy"], store="store", plugins=["steady.py"], out="report")
for name in ("kept", "weighty", "classy"):
    shutil.copy(f"report/{name}.csv", f"{name}.csv")

for name in ("interrupted", "undisturbed"):
    shutil.copytree("store", name)
killed_at_step_28("steady", *RUN, *SECOND_SEED, "--store", "interrupted")
for file in [path for path in Path("interrupted").rglob("*") if path.is_file()]:
    same = Path("store", *file.parts[1:])
    if file.name == "mlflow.db" or (same.exists() and same.read_bytes() == file.read_bytes()):
        file.unlink()
command(*RUN, *SECOND_SEED, "--store", "undisturbed")
Path("scores.json").write_text(json.dumps(scores("undisturbed"), indent=1) + "\n")

command("train", *KEPT, "--out", "train")
killed_at_step_28("steady", "train", *KEPT, *SECOND_SEED, "--out", "train")

for pattern in ("*/driver.*", "*/progress.json"):
    for file in list(Path().glob(pattern)):
        file.unlink()
for name in ("report", "undisturbed"):
    shutil.rmtree(name)
sqlite3.connect("store/mlflow.db").executescript("PRAGMA page_size = 1024; VACUUM")
