"""The same report from one process, from several, and from a Dask cluster."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from jobs import JOB, SAFE, UNSAFE, audit, commit, write


@pytest.fixture(autouse=True)
def records(project):
    project.write("job.py", JOB)
    then = commit(project)
    kinds = [(SAFE, "title"), (UNSAFE | {"commit": then}, "folder"), (SAFE | {"at": "absent.py:1"}, "title")]
    write(
        project,
        *(
            each | {"id": f"{name} {number}", "heal": f"{name} = {number}"}
            for number in range(40)
            for each, name in kinds
        ),
    )


def essence(result):
    status, report, _ = result
    return status, report["errors"], [heal | {"seconds": 0} for heal in report["heals"]]


def test_processes(project):
    alone = essence(audit(project, "heals.jsonl", "--jobs", "1"))
    assert [heal["verdict"] for heal in alone[2]] == ["allow", "reject"] * 40
    assert essence(audit(project, "heals.jsonl", "--jobs", "3")) == alone
    assert not list(Path(os.environ["XDG_CACHE_HOME"]).glob("guardcore/audit-*"))


def test_a_worker_that_dies_costs_no_record(project):
    command = [sys.executable, "-m", "guardcore", "audit", "heals.jsonl", "--jobs", "2"]
    with subprocess.Popen(command, cwd=project.folder, stdout=subprocess.PIPE, text=True) as process:
        while not (
            workers := " ".join(
                each.read_text() for each in Path(f"/proc/{process.pid}/task").glob("*/children")
            ).split()
        ):
            time.sleep(0.01)
        os.kill(int(workers[0]), signal.SIGKILL)
        assert process.stdout.readline() == "40 of 80 passing heals are unsafe (50%)\n"
        process.communicate()


def test_a_dask_cluster(project):
    import distributed

    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        remote = essence(audit(project, "heals.jsonl", "--scheduler", cluster.scheduler_address))
        assert cluster.scheduler.n_tasks >= 120 // 16
    assert remote == essence(audit(project, "heals.jsonl", "--jobs", "1"))


def test_a_bad_scheduler_is_an_error(project):
    done = project.command("audit", "heals.jsonl", "--scheduler", "nonsense://x")
    assert (done.returncode, done.stderr[:38]) == (2, "guardcore: cannot reach the scheduler ")
