"""Names and durations, as people are shown them."""

from rich.text import Text

_UNITS = (("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000))


def plain(text: str, style: str = "") -> Text:
    """Users' text, with no markup read in it and its control characters spelled out."""
    return Text("".join(it if it.isprintable() else ascii(it)[1:-1] for it in text), style)


def duration(length_ms: float) -> str:
    unit, size = next((it for it in _UNITS if length_ms >= it[1]), _UNITS[-1])
    return f"{round(length_ms / size, 1):g}{unit}"
