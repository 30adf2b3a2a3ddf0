"""A local Apache Kafka broker without Docker: `broker.py start` and `broker.py stop`.

It needs Java 17 or later, and Maven to fetch the jars once. It listens on loopback only.
"""

import argparse
import base64
import fcntl
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / "build"
JARS = BUILD / "kafka-jars"
HOST = "127.0.0.1"
START_SECONDS = 90


def missing_programs() -> list[str]:
    needed = ["java"] if JARS.exists() else ["java", "mvn"]
    return [program for program in needed if not shutil.which(program)]


def fetch_jars() -> None:
    BUILD.mkdir(exist_ok=True)
    with (BUILD / "kafka-jars.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not JARS.exists():
            partial = JARS.with_suffix(".partial")
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={partial}"]
            subprocess.run(["mvn", "-q", "-B", "-f", str(HERE / "pom.xml"), *goal], check=True)
            partial.rename(JARS)


def free_port() -> int:
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


class Broker:
    """A broker whose data lives in `folder`, and outlasts a restart."""

    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        *,
        properties: Mapping[str, object] | None = None,
        more_listeners: Sequence[str] = (),
        format_flags: Sequence[str] = (),
        short_lived: bool = False,
    ) -> None:
        self.folder = folder
        self.port = port or free_port()
        self.address = f"{HOST}:{self.port}"
        self._format_flags = format_flags
        # The optimising compiler costs more than it saves, unless the load is heavy.
        self._java_flags = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"] if short_lived else []
        controller = f"{HOST}:{port + 1 if port else free_port()}"
        listeners = [f"PLAINTEXT://{self.address}", f"CONTROLLER://{controller}", *more_listeners]
        self._properties = {
            "listeners": ",".join(listeners),
            "advertised.listeners": ",".join(listeners),
            "controller.quorum.bootstrap.servers": controller,
            "log.dirs": folder / "data",
            **(properties or {}),
        }
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> int:
        """Returns the process id, once the broker takes connections."""
        if is_listening(self.port):
            raise RuntimeError(f"something already listens on {self.address}")
        fetch_jars()
        self.folder.mkdir(parents=True, exist_ok=True)
        config = self.folder / "server.properties"
        lines = "".join(f"{key}={value}\n" for key, value in self._properties.items())
        config.write_text((HERE / "server.properties").read_text() + lines)
        java = ["java", "-Xmx1G", *self._java_flags, "-Dlog4j2.level=WARN", "-cp", f"{JARS}/*"]
        output = self.folder / "broker.log"
        with output.open("ab") as log:
            if not (self.folder / "data").exists():
                cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
                tool = ["kafka.tools.StorageTool", "format", "--standalone", *self._format_flags]
                flags = [f"--cluster-id={cluster}", f"--config={config}"]
                subprocess.run([*java, *tool, *flags], check=True, stdout=log, stderr=log)
            self.process = subprocess.Popen(
                [*java, "kafka.Kafka", str(config)], stdout=log, stderr=log, start_new_session=True
            )
        deadline = time.monotonic() + START_SECONDS
        while not is_listening(self.port):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"Kafka did not start; see {output}")
            time.sleep(0.1)
        return self.process.pid

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()


def _running_pid(folder: Path) -> int | None:
    """The recorded process, unless its id has since gone to another program."""
    record = folder / "pid"
    if not record.exists():
        return None
    pid = record.read_text()
    shown = subprocess.run(["ps", "-ww", "-o", "args=", "-p", pid], capture_output=True, text=True)
    return int(pid) if str(folder) in shown.stdout else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["start", "stop"])
    parser.add_argument("--port", type=int, default=9092)
    options = parser.parse_args()
    folder = BUILD / f"kafka-{options.port}"
    pid = _running_pid(folder)
    if options.action == "stop":
        if pid:
            os.kill(pid, signal.SIGTERM)
        while _running_pid(folder):
            time.sleep(0.2)
        print("Kafka is stopped.")
        return
    if missing := missing_programs():
        sys.exit(f"Kafka needs Java 17 or later, and Maven; not found: {', '.join(missing)}")
    if not pid:
        try:
            (folder / "pid").write_text(str(Broker(folder, options.port).start()))
        except RuntimeError as error:
            sys.exit(str(error))
    print(f"Kafka is on {HOST}:{options.port}, with its data in {folder}")


if __name__ == "__main__":
    main()
