"""Worker processes that a harness can hurt."""

import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from tests.support.cli import wait_for

ROOT = Path(__file__).resolve().parents[2]
SESSION_SECONDS = 6  # the least that a broker allows by default


class Worker:
    def __init__(self, engine, name, flags=(), env=None):
        self.folder = engine.folder / name if engine.backend.kafka else engine.backend.data
        self.log = engine.folder / f"{name}.log"
        self.process = None
        self._trap = engine.folder / f"{name}.trap"
        self._env = os.environ | {"TRAP_FILE": str(self._trap)} | (env or {})
        self._flags = [*engine.flags, "--data", str(self.folder), "--linger", "150ms", *flags]
        self._flags += ["--session-timeout", f"{SESSION_SECONDS}s"]

    @property
    def alive(self):
        return self.process is not None and self.process.poll() is None

    def start(self):
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self.process = subprocess.Popen(
                [sys.executable, "-m", "tests.chaos.worker", "run", *self._flags],
                cwd=ROOT,
                env=self._env,
                stdout=log,
                stderr=subprocess.STDOUT,
            )

    def await_partitions(self):
        wait_for(lambda: b"working on" in self.log.read_bytes()[self._log_start :], 90, self.log)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
        self.process = None

    def stop(self):
        """SIGTERM must end a worker cleanly, and soon."""
        self.await_partitions()
        self.process.terminate()
        assert self.process.wait(15) == 0, self.tail()
        self.process = None

    def signal(self, number):
        self.process.send_signal(number)

    def spring(self, trap, seconds=60):
        """Returns False if the worker did no such step in time, as it may own no such partition."""
        self._trap.with_suffix(".new").write_text(trap)
        self._trap.with_suffix(".new").rename(self._trap)
        try:
            wait_for(lambda: not self._trap.exists(), seconds)
        except AssertionError:
            try:
                self._trap.unlink()
                return False
            except FileNotFoundError:
                pass
        return True

    def await_death(self):
        assert self.process.wait(30) == -signal.SIGKILL, self.tail()
        self.process = None

    def wipe(self):
        for state in self.folder.glob("state-*"):
            shutil.rmtree(state)

    def fill_disk(self):
        """Every write past a file's first kilobyte fails from now on, as on a full disk."""
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (1024, 1024))

    def tail(self):
        return f"{self.log}:\n{self.log.read_text()[-3000:]}"
