import re
from pathlib import Path

from tests.support import producers

EXAMPLES = Path(__file__).resolve().parents[2] / "docs" / "examples"


class Example:
    """A configuration from the docs, on topics of its own."""

    def __init__(self, name, engine):
        self._engine, self._prefix = engine, engine.backend.prefix
        text = (EXAMPLES / f"{name}.yaml").read_text()
        names = re.findall(r"(?m)^  ([a-z-]+):$", text)
        self.path = engine.folder / "config.yaml"
        self.path.write_text(re.sub(r"(?m)^  ([a-z-]+):$", rf"  {self._prefix}-\1:", text))
        self.flags = ["--config", str(self.path)]
        address = engine.backend.kafka.bootstrap
        producers.create_topics(address, {self.topic(it): 2 for it in names})
        self._producer = producers.producer(address)

    def topic(self, name):
        return f"{self._prefix}-{name}"

    def put(self, name, value, **envelope):
        self._producer.produce(self.topic(name), value, **envelope)
        assert self._producer.flush(60) == 0


def counts(status, campaign="spring"):
    names = ("impressions", "clicks", "conversions", "value")
    arms = status["campaigns"][campaign]["arms"]
    return {arm: tuple(it[name] for name in names) for arm, it in arms.items()}
