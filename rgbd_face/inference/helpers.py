"""More processes for a long job, so that one command fills every core or GPU.

A helper runs a copy of the job's `Worker`, and they share the recordings through its locks. The
job's own process still passes over every recording, so a helper that dies or never starts costs
only time.
"""

import gc
import logging
import os
import pickle
import subprocess
import sys
import time
from contextlib import suppress
from threading import Event, Thread
from typing import Self

import cloudpickle
import torch

from rgbd_face.inference.worker import Worker
from rgbd_face.sources import Recording

log = logging.getLogger(__name__)

# Each holds the networks and a gigabyte of libraries. More cores go to their threads.
_MOST_PROCESSES, _MEMORY_EACH = 16, 2 * 2**30
# Seconds: between looks at the progress, and of work that must be left to pay for a start.
_LOOK, _WORTH_STARTING = 1.0, 6.0
_PROGRAM = (
    "import gc, pickle, sys; gc.disable(); sys.path[:] = pickle.load(sys.stdin.buffer); "
    f"from {__name__} import serve; serve()"
)


class Helpers:
    """Within it they start, once the job looks long enough. On leaving it they end.

    Args:
        workers: processes in all, this one included. None suits the machine.
    """

    def __init__(self, worker: Worker, recordings: list[Recording], workers: int | None) -> None:
        self._worker, self._recordings, self._cores = worker, recordings, torch.get_num_threads()
        self._gpus = _gpus(worker.pipeline.device) if worker.pipeline.has_every_gpu else []
        self._workers, self._threads = workers, self._cores
        self._done, self._ended = 0, Event()
        self._running: list[subprocess.Popen[bytes]] = []
        self._starter: Thread | None = None

    def __enter__(self) -> Self:
        usual = self._cores if self._worker.pipeline.device.type == "cpu" else len(self._gpus)
        if min(self._workers or usual, len(self._recordings)) > 1:
            try:
                job = cloudpickle.dumps((self._worker, self._recordings))
            except Exception as error:  # A user's own part may hold anything.
                log.info(f"One process does all the work, since it cannot be copied ({error}).")
                return self
            self._starter = Thread(target=self._start_if_long, args=(job,))
            self._starter.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._ended.set()
        while self._starter and self._starter.is_alive():
            for process in self._running:  # The starter may be waiting for one to read.
                process.kill()
            self._starter.join(0.05)
        for process in self._running:
            process.kill()
            process.communicate()
        torch.set_num_threads(self._cores)

    def note_progress(self, done: int) -> None:
        """Call it between recordings. This process then leaves the others their cores."""
        self._done = done
        if self._running and torch.get_num_threads() != self._threads:
            torch.set_num_threads(self._threads)

    def _start_if_long(self, job: bytes) -> None:
        start = time.monotonic()
        while not self._ended.wait(_LOOK):
            each = (time.monotonic() - start) / max(self._done, 1)
            if each * (len(self._recordings) - self._done - 1) >= _WORTH_STARTING:
                with suppress(OSError):
                    self._start(job)
                return

    def _usual_count(self) -> int:
        from joblib import cpu_count  # Unlike torch, it heeds a container's limit.
        from psutil import virtual_memory

        # A recording keeps two cores busy, since one decodes while the other looks.
        cores_each = 1 if all(recording.is_photo for recording in self._recordings) else 2
        wanted = len(self._gpus) or min(self._cores, cpu_count()) // cores_each
        return int(min(wanted, _MOST_PROCESSES, 1 + virtual_memory().available // _MEMORY_EACH))

    def _start(self, job: bytes) -> None:
        count = max(1, min(self._workers or self._usual_count(), len(self._recordings)))
        self._threads = max(1, self._cores // count)
        for number in range(1, count):
            variables = os.environ | {"OMP_NUM_THREADS": str(self._threads)}
            if self._gpus:  # Its one GPU is its cuda:0, where the copied tensors say they are.
                variables["CUDA_VISIBLE_DEVICES"] = self._gpus[number % len(self._gpus)]
            command = [sys.executable, "-P", "-c", _PROGRAM]
            quiet = None if log.isEnabledFor(logging.DEBUG) else subprocess.DEVNULL
            self._running.append(
                subprocess.Popen(command, stdin=subprocess.PIPE, stderr=quiet, env=variables)
            )
        for process in self._running:
            assert process.stdin is not None
            process.stdin.write(pickle.dumps(sys.path) + job)
            process.stdin.flush()


def _gpus(device: torch.device) -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them."""
    count = torch.cuda.device_count() if device.type == "cuda" else 0
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else [str(number) for number in range(count)]


def serve() -> None:
    """A helper's whole life. It goes from the last recording back, and so seldom meets a lock."""
    worker, recordings = pickle.load(sys.stdin.buffer)
    gc.freeze()  # Sweeping what the imports made would cost seconds.
    gc.enable()

    def end_with_the_job() -> None:
        os.read(sys.stdin.fileno(), 1)  # The pipe closes however that process ends.
        os._exit(1)

    Thread(target=end_with_the_job, daemon=True).start()
    for _ in worker.through(recordings[::-1], wait=False):
        pass
