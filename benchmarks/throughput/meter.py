"""Runs processes, and measures them from the end of their warm-up to the end of their work."""

import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

POLL_SECONDS = 0.05
STALL_SECONDS = 300


class RunError(Exception):
    """A run that failed, or ended with wrong counts."""


def cpu_seconds(process: psutil.Process) -> float:
    """User and system time of all its threads, and of its children."""
    seconds = sum(process.cpu_times()[:4])
    return seconds + sum(map(cpu_seconds, process.children()))


class Child:
    """A process whose output goes to a file. It is reaped last, so its times stay readable."""

    def __init__(self, command: Sequence[object], log: Path) -> None:
        self.log = log
        with log.open("wb") as output:
            self._popen = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output)
        self.process = psutil.Process(self._popen.pid)

    @property
    def ended(self) -> bool:
        return self.process.status() == psutil.STATUS_ZOMBIE

    @property
    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def wait(self) -> None:
        if self._popen.wait(60):
            raise RunError(f"it failed as it ended:\n{self.output[-3000:]}")

    def stop(self) -> None:
        self._popen.terminate()
        try:
            self._popen.wait(30)
        except subprocess.TimeoutExpired:
            self._popen.kill()
            self._popen.wait()


@contextmanager
def children(commands: Sequence[Sequence[object]], folder: Path) -> Iterator[list[Child]]:
    with ExitStack() as stack:
        started = []
        for number, command in enumerate(commands):
            started.append(Child(command, folder / f"output-{number}.log"))
            stack.callback(started[-1].stop)
        yield started


@dataclass(frozen=True)
class Measurement:
    """All but the memory and `cold_cpu` cover only the events after the warm-up."""

    events: int
    wall: float
    cpu: list[float]  # of each process
    broker_cpu: float
    peak_bytes: int
    all_events: int
    cold_cpu: float  # from the start of the processes


def measure(
    running: list[Child],
    broker: psutil.Process,
    progress: Callable[[], int],
    last_words: str,
    events: int,
    warm_up: float,
) -> Measurement:
    """The work is over once each process has printed `last_words`, after its last commit."""

    def clocks() -> list[float]:
        return [time.monotonic(), cpu_seconds(broker), *(cpu_seconds(it.process) for it in running)]

    start, warm, peak, done, moved = None, 0, 0, 0, time.monotonic()
    while True:
        peak = max(peak, sum(it.process.memory_info().rss for it in running))
        working = [it for it in running if last_words not in it.output]
        if not working:
            break
        for child in working:
            if child.ended and last_words not in child.output:
                raise RunError(f"it ended early:\n{child.output[-3000:]}")
        if not start:
            before, done = done, progress()
            moved = time.monotonic() if done > before else moved
            if done > warm_up * events:
                start, warm = clocks(), done
        if time.monotonic() - moved > (10 if start else 1) * STALL_SECONDS:
            raise RunError(f"it is stuck:\n{working[0].output[-3000:]}")
        time.sleep(POLL_SECONDS)
    end = clocks()
    if not start or warm > 0.8 * events:
        raise RunError("it was nearly over when the warm-up ended; raise --events")
    wall, broker_cpu, *cpu = (after - before for before, after in zip(start, end, strict=True))
    return Measurement(events - warm, wall, cpu, broker_cpu, peak, events, sum(end[2:]))
