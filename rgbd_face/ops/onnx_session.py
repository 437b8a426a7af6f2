"""A frozen network on the CPU, where onnxruntime is several times as fast as torch's layers."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor


class CpuSession:
    """A serialised ONNX model with one input, on as many cores as torch is allowed."""

    def __init__(self, model: bytes) -> None:
        self._model = model
        self._sessions: dict[int, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {"_model": self._model, "_sessions": {}}

    def __call__(self, pieces: Sequence[Tensor]) -> list[list[Tensor]]:
        """The outputs for each input. A core to each piece beats sharing every layer."""
        cores = torch.get_num_threads()
        session = self._session(cores if len(pieces) == 1 else 1)
        name = session.get_inputs()[0].name

        def run(piece: Tensor) -> list[Tensor]:
            outputs = session.run(
                None, {name: np.ascontiguousarray(piece.detach().numpy(), np.float32)}
            )
            return [torch.from_numpy(output) for output in outputs]

        if min(cores, len(pieces)) <= 1:
            return [run(piece) for piece in pieces]
        return list(_pool(cores, os.getpid()).map(run, pieces))

    def _session(self, threads: int) -> Any:
        import onnxruntime

        if threads not in self._sessions:
            onnxruntime.disable_telemetry_events()  # In case it was imported before this package.
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = threads, 4
            options.enable_mem_pattern = False  # It would keep a plan for every size of input.
            options.add_session_config_entry("session.force_spinning_stop", "1")
            self._sessions[threads] = onnxruntime.InferenceSession(
                self._model, options, ["CPUExecutionProvider"]
            )
        return self._sessions[threads]


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """A new thread is slow to move to a free core. A forked process needs its own."""
    return ThreadPoolExecutor(threads)
