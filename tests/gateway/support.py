"""A gateway in this process, and plain HTTP requests to it."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import threading
from concurrent.futures import Future
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

import orjson
import pytest

from engine.gateway.access import Access
from engine.gateway.app import serving
from tests.support.cli import wait_for


def require(program):
    if not (path := shutil.which(program)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return path


def compile_js(folder, *flags):
    """One at a time: on its first use, npm installs the compiler into a folder that all share."""
    with Path(__file__).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run([require("npm"), "run", "prepare", "--", *flags], cwd=folder, check=True)


class Answer(NamedTuple):
    status: int
    headers: dict
    body: bytes

    def json(self):
        return orjson.loads(self.body)


def request(url, path, body=None, method=None, token=None, **headers):
    """Header names take _ for -. A port that is not listening gives the status 0."""
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    body = orjson.dumps(body) if isinstance(body, dict) else body
    connection = HTTPConnection(url.removeprefix("http://"), timeout=60)
    try:
        connection.request(method or ("GET" if body is None else "POST"), path, body, headers)
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read())
    except ConnectionRefusedError:
        return Answer(0, {}, b"")
    finally:
        connection.close()


def wait_until_ready(url):
    wait_for(lambda: request(url, "/readyz").status == 200, what=f"{url} to be ready")


@contextmanager
def gateway(backend, **access):
    started, stop = Future(), threading.Event()

    async def serve():
        async with serving(backend, Access(**access), "127.0.0.1", 0) as url:
            started.set_result(url)
            await asyncio.to_thread(stop.wait)

    thread = threading.Thread(target=lambda: asyncio.run(serve()))
    thread.start()
    try:
        wait_until_ready(url := started.result(30))
        yield url
    finally:
        stop.set()
        thread.join()


def publish(engine, topic, **documents):
    """Writes as a worker would; None is a tombstone."""
    values = [it and orjson.dumps(it) for it in documents.values()]
    with engine.backend.open(create=True) as log:
        log.append(topic, values, [name.encode() for name in documents])


def policy(campaign, version=1):
    arms, tree = [{"name": "red"}, {"name": "blue"}], {"weights": [3, 1]}
    return {"format": 1, "campaign": campaign, "version": version, "arms": arms, "tree": tree}
