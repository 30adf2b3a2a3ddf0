"""What the engine measures. No label holds users' text."""

from prometheus_client import Gauge, Histogram

from engine.stages.totals import Totals
from policies.settings import Progress

EVENTS = Gauge("banditstream_events", "Events by fate, for life.", ["task", "kind", "fate"])
PENDING = Gauge("banditstream_pending_decisions", "Ids held for their windows.", ["task"])
CLOCK = Gauge("banditstream_clock_seconds", "The event-time clock.", ["task"])
REFIT_SECONDS = Histogram("banditstream_refit_seconds", "CPU time of one campaign's refit.")
POLICY_DELAY = Histogram(
    "banditstream_policy_delay_seconds",
    "The age of the newest impressions in a refit, when its policy is ready to publish.",
    buckets=(0.5, 1, 2, 5, 15, 60, 300, 1800, 21_600),
)


def observe_delay(now_ms: int, progress: Progress) -> None:
    if progress.impressions_ms:
        POLICY_DELAY.observe(max(now_ms - progress.impressions_ms, 0) / 1000)


def observe_totals(task: str, totals: Totals) -> None:
    for kind, fates in totals.events.items():
        for fate, events in fates.items():
            EVENTS.labels(task, kind, fate).set(events)
    if totals.clock_ts is not None:
        PENDING.labels(task).set(totals.pending)
        CLOCK.labels(task).set(totals.clock_ts / 1000)
