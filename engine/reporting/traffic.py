"""The section on how the engine has shared out traffic, and what that has gained."""

from datetime import UTC, datetime

from engine.reporting.parts import Plot, Section, lift_text
from engine.reporting.subject import Subject


def traffic_section(subject: Subject) -> Section | None:
    if not (timeline := subject.status.get("timeline")):
        return None
    gain, counts = subject.status.get("gain"), [it["impressions"] for it in timeline]
    lines = {
        name or "other arms": [100 * it.get(name, 0) / max(sum(it.values()), 1) for it in counts]
        for name in sorted({name for it in counts for name in it})
    }
    times = [datetime.fromtimestamp(it["start_ms"] / 1000, UTC) for it in timeline]
    return Section(
        "traffic",
        "Traffic",
        {"gain": gain, "timeline": timeline},
        [f"Judged by its explore slice, the gain over an even split is {lift_text(gain)}."]
        if gain
        else [],
        plot=Plot("UTC", "% of impressions", times, lines),
    )
