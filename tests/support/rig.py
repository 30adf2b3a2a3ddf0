"""The embedded engine inside the test's process, on a wall clock that the test moves."""

import orjson

from engine.backend import Backend
from engine.reports import read_status
from engine.worker import WorkerSettings, embedded_worker
from streams.embedded.log import EmbeddedLog
from streams.log import latest
from tests.support.reference import DAY, KINDS, summarise
from tests.support.traffic import START, of_kind


class SteeredLog(EmbeddedLog):
    wall_ms = 0

    def now_ms(self):
        return self.wall_ms


class Rig:
    def __init__(self, folder, campaigns=None, *, wall_ms=START + 60 * DAY, settings=None):
        self.backend = Backend(folder)
        self.topics = self.backend.topics
        self.settings = settings or WorkerSettings()
        self.log = SteeredLog(folder / "log.sqlite")
        self.log.wall_ms = wall_ms
        self.log.create(self.topics.all())
        self.apply(campaigns or {})
        self.worker = embedded_worker(self.backend, self.log, self.settings)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.worker.__exit__()
        self.log.close()

    def apply(self, campaigns):
        values = [spec if spec is None else orjson.dumps(spec) for spec in campaigns.values()]
        self.log.append(self.topics.campaigns, values, [name.encode() for name in campaigns])

    def send(self, events):
        for kind in KINDS:
            values = [
                orjson.dumps(it) if isinstance(it, dict) else it for it in of_kind(events, kind)
            ]
            self.log.append(self.topics.events[kind], values)

    def feed(self, events=(), *, after_ms=0):
        self.log.wall_ms += after_ms
        self.send(events)
        assert self.worker.run_until_idle()

    def restart(self, meanwhile=lambda: None):
        self.worker.__exit__()
        meanwhile()
        self.worker = embedded_worker(self.backend, self.log, self.settings)

    def stage(self, topic):
        return next(task.stage for task in self.worker.tasks if task.spec.source == topic)

    def status(self):
        return read_status(self.log, self.topics, self.log.wall_ms)

    def documents(self, topic):
        return {key.decode(): orjson.loads(raw) for key, raw in latest(self.log, topic).items()}

    def results(self):
        return summarise(self.status(), self.documents(self.topics.exploration))
