import orjson
import pytest

from engine.worker import WorkerSettings, embedded_worker
from tests.support.cli import Engine

START_MS = 1_767_225_600_000


class Site(Engine):
    """An embedded engine whose worker runs in this process, and starts afresh for each `work`."""

    sent = 0

    def work(self):
        with (
            self.backend.open(create=True) as log,
            embedded_worker(self.backend, log, WorkerSettings()) as worker,
        ):
            worker.run_until_idle()
        return self.status()["campaigns"].get("spring")

    def traffic(self, **clicks_in_1000):
        """A minute of its own, ten minutes after the last."""
        self.sent += 1
        ts = START_MS + self.sent * 600_000
        for arm, clicks in clicks_in_1000.items():
            ids = [f"{self.sent}-{arm}-{n}" for n in range(1000)]
            shown = [{"id": it, "ts": ts, "campaign": "spring", "arm": arm} for it in ids]
            self.send("impressions", shown)
            self.send("clicks", [{"id": it, "ts": ts + 1000} for it in ids[:clicks]])
        return self.work()

    def produce(self, record):
        value = orjson.dumps(record) if isinstance(record, dict) else record
        with self.backend.open(create=True) as log:
            log.append(self.topics.campaigns, [value], [b"spring"])

    def policy(self):
        return self.documents(self.topics.policies).get("spring")


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    site.apply(spring={"arms": ["red", "blue"]})
    return site
