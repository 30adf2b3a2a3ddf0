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
SESSION_SECONDS = 3


def set_trap(engine, trap):
    (engine.folder / "trap.new").write_text(trap)
    (engine.folder / "trap.new").rename(engine.folder / "trap")


def await_trapped(workers):
    """Returns the worker in which the trap fired."""
    return wait_for(lambda: next((it for it in workers if it.was_trapped()), None), 90, "a trap")


class Worker:
    def __init__(self, engine, name, flags=(), env=None):
        self.folder = engine.folder / name if engine.backend.kafka else engine.backend.data
        self.log = engine.folder / f"{name}.log"
        self.process = None
        self._trap = engine.folder / "trap"
        self._env = os.environ | {"TRAP_FILE": str(self._trap)} | (env or {})
        self._flags = [*engine.flags, "--data", str(self.folder), *flags]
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

    def was_trapped(self):
        try:
            self._trap.with_suffix(f".{self.process.pid}").unlink()
        except FileNotFoundError:
            return False
        return True

    def await_death(self):
        assert self.process.wait(30) == -signal.SIGKILL, self.tail()
        self.process = None

    def wipe(self):
        for state in self.folder.glob("state-*"):
            shutil.rmtree(state)

    def snapshot(self, name):
        """Copies the disk as a crash would leave it now."""
        copy = self.folder.with_suffix(f".{name}")
        shutil.rmtree(copy, ignore_errors=True)
        self.signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)
        shutil.copytree(self.folder, copy)
        self.signal(signal.SIGCONT)

    def roll_back(self, name):
        shutil.rmtree(self.folder)
        shutil.copytree(self.folder.with_suffix(f".{name}"), self.folder)

    def fill_disk(self):
        """Every write past a file's first kilobyte fails from now on, as on a full disk."""
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (1024, 1024))

    def tail(self):
        return f"{self.log}:\n{self.log.read_text()[-3000:]}"
