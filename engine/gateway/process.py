"""Runs the gateway, and jobs on threads beside it, until a signal or the first failure."""

import asyncio
import signal
import threading
from collections.abc import Callable, Sequence

from engine.backend import Backend
from engine.gateway.access import Access
from engine.gateway.app import serving

# Given the gateway's URL, and the event that says to stop.
Job = Callable[[str, threading.Event], object]


async def serve(
    backend: Backend, access: Access, host: str, port: int, jobs: Sequence[Job]
) -> None:
    stop, signalled = threading.Event(), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, signalled.set)

    async def run(job: Job, url: str) -> None:
        try:
            await asyncio.to_thread(job, url, stop)
        except Exception:
            signalled.set()
            raise

    async with serving(backend, access, host, port) as url:
        tasks = [asyncio.create_task(run(job, url)) for job in jobs]
        await signalled.wait()
        stop.set()
        await asyncio.gather(*tasks)
