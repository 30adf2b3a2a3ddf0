"""What each part of a factorial campaign's arms does."""

from collections.abc import Mapping

from engine.reporting.parts import Row, Section, lift_text
from engine.reporting.subject import Subject

_LEAD = (
    "Each option against the average of its part, with the other parts held even. A pair's lift "
    "is beyond those of its two options."
)
_NOTE = (
    "The parts' effects are the model's, with 95% credible intervals. They are shrunk, and each "
    "holds by itself for one look."
)


def parts_section(subject: Subject) -> Section | None:
    effects = subject.status.get("model", {}).get("parts")
    if not effects:
        return None
    rows = [
        _row(part, option, lift)
        for part, options in effects["options"].items()
        for option, lift in sorted(options.items(), key=lambda it: -it[1]["lift"])
    ]
    rows += [
        _row(" × ".join(it["parts"]), " × ".join(it["parts"].values()), it)
        for it in effects["pairs"]
    ]
    headers = ["part", "option", "lift (95%)"]
    return Section("parts", "Parts", effects, [_LEAD], headers, rows, notes=[_NOTE])


def _row(part: str, option: str, lift: Mapping[str, float]) -> Row:
    bounds = {"value": lift["lift"], "low": lift["low"], "high": lift["high"]}
    return Row([part, option, lift_text(bounds)], bounds)
