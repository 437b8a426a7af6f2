"""Timing our code and its peers in turns, and printing a table row for each."""

import ctypes
import gc
import re
import statistics
import time
from collections.abc import Callable, Mapping
from cProfile import Profile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from pstats import Stats

import torch

Work = Callable[[], object]

COLUMNS = ["Work", "Input", "Ours", "Peer", "Speed-up", "Outputs", "Peak"]
# Each side runs at least this often after its first call, and then until this time has passed.
_FEWEST_ROUNDS, _MOST_ROUNDS, _ENOUGH_SECONDS = 3, 50, 1.0
_PROFILED = 45


@dataclass
class Timing:
    """first, later: seconds for a call. peak: the most bytes that the first call added."""

    first: float
    peak: int
    later: list[float] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return statistics.median(self.later or [self.first])


@dataclass
class Bench:
    """shared: the tests' folder of data and weights. scratch: keeps made inputs between runs."""

    device: torch.device
    cores: int
    shared: Path
    scratch: Path
    profile: bool = False

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    def compare(
        self,
        work: str,
        given: str,
        items: int,
        ours: Work,
        peers: Mapping[str, Work] | None = None,
        outputs: str = "",
        least_bytes: int = 0,
        rounds: int = _FEWEST_ROUNDS,
    ) -> None:
        """Print the median time for each of `items`, beside the fastest of `peers`.

        Args:
            outputs: how well the outputs agree, as `require` returned it.
            least_bytes: what one item's inputs and outputs take, for the floor on a GPU.
            rounds: the fewest calls after the first. With 0 the first call is the figure.
        """
        sides = {"": ours, **(peers or {})}
        timings = {name: self.time_once(side) for name, side in sides.items()}
        # Taking turns lets a busy moment on the machine slow both sides alike.
        for done in range(_MOST_ROUNDS if rounds else 0):
            if done >= rounds and sum(sum(t.later) for t in timings.values()) > _ENOUGH_SECONDS:
                break
            for name, side in sides.items():
                timings[name].later.append(self.seconds(side))
        own = timings.pop("")
        self.show(work, given, items, own, timings, outputs, least_bytes)
        if self.profile:  # Of the calling thread, so reading shows as the time spent waiting.
            with Profile() as profile:
                self.seconds(ours)
            Stats(profile).sort_stats("cumulative").print_stats("rgbd_face", _PROFILED)

    def show(
        self,
        work: str,
        given: str,
        items: int,
        own: Timing,
        peers: Mapping[str, Timing] | None = None,
        outputs: str = "",
        least_bytes: int = 0,
    ) -> None:
        peer = ratio = ""
        if peers:
            name = min(peers, key=lambda other: peers[other].seconds)
            peer = f"{name} {duration(peers[name].seconds / items)}"
            times = peers[name].seconds / own.seconds
            ratio = f"{times:.1f}x" if times >= 1 else f"{times:.2g}x"
        floor = (
            [duration(least_bytes / self.bandwidth) if least_bytes else ""] if self.on_gpu else []
        )
        cells = work, given, duration(own.seconds / items), peer, ratio, outputs
        print_row(*cells, f"{own.peak / 2**20:,.0f} MB", *floor)

    def seconds(self, work: Work) -> float:
        self._wait()
        start = time.perf_counter()
        work()
        self._wait()
        return time.perf_counter() - start

    @cached_property
    def bandwidth(self) -> float:
        """Bytes read and written in a second by a large copy on the device."""
        source, target = torch.rand(2, 1 << 28, device=self.device)
        return 2 * source.nbytes / min(self.seconds(lambda: target.copy_(source)) for _ in range(9))

    def _wait(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize(self.device)

    def time_once(self, work: Work) -> Timing:
        gc.collect()
        if self.on_gpu:
            torch.cuda.reset_peak_memory_stats(self.device)
            before = torch.cuda.memory_allocated(self.device)
            seconds = self.seconds(work)
            return Timing(seconds, torch.cuda.max_memory_allocated(self.device) - before)
        ctypes.CDLL(None).malloc_trim(0)  # Or memory freed earlier would hide some of it.
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        status = Path("/proc/self/status")
        before = peak_resident(status.read_text())
        seconds = self.seconds(work)
        return Timing(seconds, peak_resident(status.read_text()) - before)


def peak_resident(status: str) -> int:
    """In bytes, from the text of a process's status."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])


def require(share: float, least: float, what: str) -> str:
    """Stop unless the share of outputs that agree reaches `least`, and else word it."""
    if not share >= least:
        raise SystemExit(f"{what}: only {share:.4%} of the outputs agree with the peer's")
    return "equal" if share == 1 else f"{share:.3%} equal"


def duration(seconds: float) -> str:
    scale, unit = (1e6, "µs") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)
