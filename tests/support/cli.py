"""Drives the engine through its command line, as users do."""

import atexit
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import orjson
from click.testing import CliRunner

from engine.backend import Backend
from engine.cli.main import main
from streams.kafka.connection import Connection
from streams.log import latest

COMMAND = str(Path(sys.executable).with_name("banditstream"))


def reserved_port():
    """Bound for the whole run, so that only a server that asks for it by number can get it."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    port = holder.getsockname()[1]
    if sys.platform == "linux":
        atexit.register(holder.close)
    else:
        holder.close()  # elsewhere it would keep the server out too
    return port


def wait_for(condition, seconds=150, what="the condition"):
    """The default leaves a worker time to compile its loops on a busy machine."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return result


class Engine:
    """One installation, embedded unless `address` is a broker's."""

    def __init__(self, folder, address=None, prefix="bandit", partitions=2):
        self.folder = folder
        connection = address and Connection(address)
        self.backend = Backend(folder / "data", connection, prefix, partitions)
        self.topics = self.backend.topics
        self.flags = ["--data", str(folder / "data"), "--prefix", prefix]
        self.flags += ["--kafka", address, "--partitions", str(partitions)] if address else []

    def attempt(self, *words):
        """Runs a short command in this process, which spares the imports."""
        return CliRunner().invoke(main, [*map(str, words), *self.flags], catch_exceptions=False)

    def call(self, *words):
        result = self.attempt(*words)
        assert result.exit_code == 0, result.output
        return result.stdout

    def apply(self, **campaigns):
        path = self.folder / "campaigns.json"
        path.write_bytes(orjson.dumps({"campaigns": campaigns}))
        return self.call("apply", path)

    def send(self, kind, events):
        values = [orjson.dumps(it) if isinstance(it, dict) else it for it in events]
        with self.backend.open(create=True) as log:
            log.append(self.topics.events[kind], values)

    def attempt_run(self, *flags, **options):
        words = [COMMAND, "run", "--until-idle", *flags, *self.flags]
        return subprocess.run(words, capture_output=True, text=True, timeout=200, **options)

    def run(self, *flags):
        result = self.attempt_run(*flags)
        assert result.returncode == 0, result.stderr
        return self.status()

    @contextmanager
    def running(self, *flags, command="run", env=None):
        """A live process, whose output is in `process.log`."""
        log = self.folder / f"{command}-{time.monotonic_ns()}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                [COMMAND, command, *map(str, flags), *self.flags],
                stdout=output,
                stderr=output,
                env=os.environ | (env or {}),
            )
        process.log = log
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(60)  # a worker first ends the step that it may be compiling
            finally:
                process.kill()

    def status(self):
        return orjson.loads(self.call("status", "--json"))

    def documents(self, topic):
        """The latest JSON record of each key."""
        with self.backend.open() as log:
            return {key.decode(): orjson.loads(raw) for key, raw in latest(log, topic).items()}
