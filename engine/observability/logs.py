"""Logs on standard error, as text or as one JSON object a line."""

import json
import logging
from datetime import UTC, datetime

_OURS = ("engine", "state", "streams")
# These log each retry as an error. At their own debug level they would log events too.
_KAFKA = ("aiokafka", "asyncio", "faust", "mode")


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def set_up_logging(level: str, style: str) -> None:
    handler = logging.StreamHandler()
    text = logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    handler.setFormatter(JsonFormatter() if style == "json" else text)
    logging.basicConfig(handlers=[handler], level=logging.ERROR)
    logging.captureWarnings(True)
    for name in _OURS:
        logging.getLogger(name).setLevel(level.upper())
    for name in _KAFKA:
        logging.getLogger(name).setLevel(logging.INFO if level == "debug" else logging.CRITICAL)
    if level != "debug":
        # Its records go unshown, but are the only place where it says why it could not connect.
        kafka = logging.getLogger("aiokafka")
        kafka.setLevel(logging.WARNING)
        kafka.handlers, kafka.propagate = [logging.NullHandler()], False
    # It quotes the lines of a malformed request, which may hold a token.
    logging.getLogger("aiohttp").setLevel(logging.CRITICAL)
