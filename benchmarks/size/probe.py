"""A live worker, measured from outside: by its metrics, and by Linux's /proc."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import Popen
from typing import NamedTuple
from urllib.request import urlopen

from deploy.kafka.broker import free_port, is_listening
from tests.support.cli import Engine, wait_for


class Effort(NamedTuple):
    cpu_seconds: float
    peak_bytes: int


class Probe:
    def __init__(self, process: "Popen[bytes]", port: int) -> None:
        self._process = process
        self._port = port
        self._proc = Path(f"/proc/{process.pid}")

    def resident_bytes(self, field: str = "VmRSS") -> int:
        return 1024 * int(re.findall(rf"{field}:\s+(\d+)", (self._proc / "status").read_text())[0])

    def cpu_seconds(self) -> float:
        user, system = (self._proc / "stat").read_text().split()[13:15]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def samples(self, name: str, label: str = "") -> list[float]:
        assert self._process.poll() is None, "the worker died"
        with urlopen(f"http://127.0.0.1:{self._port}/metrics?name[]={name}") as answer:
            lines = answer.read().decode().splitlines()
        return [float(it.split()[-1]) for it in lines if it.startswith(name) and label in it]

    def effort_until(self, done: Callable[[], object]) -> Effort:
        (self._proc / "clear_refs").write_text("5")  # forgets the earlier peak
        started = self.cpu_seconds()
        wait_for(done, 3_600)
        return Effort(self.cpu_seconds() - started, self.resident_bytes("VmHWM"))

    def work_up_to(self, pending: int) -> Effort:
        name = "banditstream_pending_decisions"
        effort = self.effort_until(lambda: sum(self.samples(name)) >= pending)
        time.sleep(1)  # the last commit, and the learner
        return effort

    def restore_seconds(self, topic: str, partitions: int) -> float:
        """From being given the partitions until all are ready."""
        name = "banditstream_partition_ready"
        wait_for(lambda: self.samples(name, topic), 120)
        started = time.monotonic()
        wait_for(lambda: sum(self.samples(name, topic)) == partitions, 3_600)
        return time.monotonic() - started


@contextmanager
def probed_worker(engine: Engine) -> Iterator[Probe]:
    port = free_port()
    with engine.running("--metrics-port", port) as process:
        wait_for(lambda: is_listening(port))
        yield Probe(process, port)
