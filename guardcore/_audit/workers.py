"""Spreading records over processes, or over a Dask cluster. Results come back in the records' order."""

from __future__ import annotations

import collections
import contextlib
import functools
import gc
import itertools
import os
import pickle
import queue
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any

from ..sinks.errors import InputError
from .auditor import Auditor, Job, failure
from .records import Fault, Record
from .results import Judgement

Outcomes = list[Judgement | Fault]
Submit = Callable[[list[Record]], Future[Outcomes]]
_BATCH = 16
#: Fewer records than this take less time than starting a process.
_WORTH_SPREADING = 48
_WORKER = "import sys; sys.path[:] = sys.argv[1:]; from guardcore._audit.workers import serve; serve()"
#: A Dask worker may have several threads, and the analysis gains nothing from them.
_one_at_a_time = threading.Lock()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def judged(
    records: Iterator[Record], job: Job, jobs: int, scheduler: str | None
) -> Iterator[tuple[Record, Judgement | Fault]]:
    head = list(itertools.islice(records, 2 if job.command else _WORTH_SPREADING))
    is_few, every = len(head) < (2 if job.command else _WORTH_SPREADING), itertools.chain(head, records)
    if not scheduler and (is_few or jobs == 1):
        auditor = Auditor(job)
        yield from ((record, auditor.audit([record])[0]) for record in every)
        return
    with _cluster(scheduler, job) if scheduler else _processes(jobs, job) as (submit, width):
        waiting: collections.deque[tuple[list[Record], Future[Outcomes]]] = collections.deque()
        for batch in itertools.chain(_batches(every, 1 if job.command else _BATCH), [None]):
            if batch:
                waiting.append((batch, submit(batch)))
            while waiting and (len(waiting) > 4 * width or not batch):
                done, future = waiting.popleft()
                yield from zip(done, future.result(), strict=True)


def _batches(records: Iterable[Record], size: int) -> Iterator[list[Record]]:
    rest = iter(records)
    return iter(lambda: list(itertools.islice(rest, size)), [])


class _Worker:
    """Not `multiprocessing`: it would fork the caller's threads, or import the caller's script again."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.process: subprocess.Popen[bytes] | None = None
        self.is_closed = False

    def audit(self, records: list[Record]) -> Outcomes:
        try:
            return self._ask(records)
        except (OSError, EOFError, pickle.UnpicklingError):
            status = self._end()
        if len(records) > 1 and not self.is_closed:
            return [each for record in records for each in self.audit([record])]
        return [failure(record.heal, f"its process ended with status {status}") for record in records]

    def _ask(self, records: list[Record]) -> Outcomes:
        if self.process is None:
            home = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
            path = [*sys.path[0 if sys.flags.safe_path else 1 :], home]
            pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": self.job.folder}
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", _WORKER, *path], start_new_session=True, **pipes
            )
        assert self.process.stdin
        assert self.process.stdout
        pickle.dump((self.job, records), self.process.stdin)
        self.process.stdin.flush()
        outcomes: Outcomes = pickle.load(self.process.stdout)
        return outcomes

    def _end(self) -> int | None:
        process, self.process = self.process, None
        if process:
            process.kill()
            with contextlib.suppress(OSError), process:
                pass
        return process.returncode if process else None

    def interrupt(self) -> None:
        self.is_closed = True
        if process := self.process:
            process.terminate()

    def close(self) -> None:
        self._end()


@contextlib.contextmanager
def _processes(count: int, job: Job) -> Iterator[tuple[Submit, int]]:
    workers, idle = [_Worker(job) for _ in range(count)], queue.SimpleQueue[_Worker]()
    for worker in workers:
        idle.put(worker)

    def audit(records: list[Record]) -> Outcomes:
        worker = idle.get()
        try:
            return worker.audit(records)
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(count)
    try:
        yield (lambda records: threads.submit(audit, records)), count
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.interrupt()
        threads.shutdown()
        for worker in workers:
            worker.close()


def serve() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that a run of the user's command is ended too
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    with contextlib.suppress(EOFError, BrokenPipeError):
        for turn in itertools.count():
            pickle.dump(_audit(*pickle.load(sys.stdin.buffer)), answers)
            answers.flush()
            if not turn:  # the collector need not walk the libraries and the parsed source again and again
                gc.collect()
                gc.freeze()


@functools.lru_cache(maxsize=2)
def _auditor(job: Job) -> Auditor:
    if missing := [root for root in job.roots if not os.path.isdir(root)]:
        raise InputError(f"a worker has no folder {missing[0]}; the roots must have the same paths on every worker")
    return Auditor(job)


def _audit(job: Job, records: list[Record]) -> Outcomes:
    with _one_at_a_time:
        return _auditor(job).audit(records)


@contextlib.contextmanager
def _cluster(address: str, job: Job) -> Iterator[tuple[Submit, int]]:
    try:
        import distributed
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'guardcore[dask]'") from None
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach the scheduler {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=60)
            executor = client.get_executor(pure=False)
            yield functools.partial(executor.submit, _audit, job), len(client.nthreads())
        except (OSError, ImportError, distributed.KilledWorker, CancelledError) as error:
            raise InputError(f"the cluster at {address} failed: {error}") from None
        finally:
            with contextlib.suppress(Exception):
                client.run(shutil.rmtree, job.workspace, ignore_errors=True)
