"""Signs that a campaign's data cannot be taken at face value, as plain sentences."""

from collections.abc import Iterator

import numpy as np

from engine.experiments.arms import ArmSums
from engine.experiments.groups import by_bucket
from engine.experiments.measures import Sum
from engine.experiments.observed import Observed
from engine.experiments.watch import SETTLING_MS, Watch
from evaluation.experiments.buckets import shares_mismatch
from evaluation.experiments.mismatch import DEFAULT_ALPHA, sample_ratio_mismatch
from policies.arrays import Floats, ratio, sum_rows_by
from policies.settings import DAY_MS, HOUR_MS
from policies.tallies.grids import bucket_of

# A mismatch is looked for this far back, so that its warning ends some time after its cause.
_MISMATCH_MS = 24 * DAY_MS
# Silence is suspect once this many events were due in it.
_DUE = 50
_QUIET_MS = 6 * HOUR_MS
# A shift must be both beyond chance, and larger than days of the week usually differ.
_SHIFT_ERRORS = 5.0
_RATE_FACTOR = 1.5
_RATE_FACTOR_WITHIN_A_DAY = 3.0
_MIX_MOVED = 0.2

_AUCTIONS = "If only won auctions are logged, set `auctions: true`."


def mismatches(observed: Observed, arms: ArmSums, watch: Watch, withdrawn: bool) -> Iterator[str]:
    campaign, alpha = observed.campaign, DEFAULT_ALPHA / 2
    if campaign.auctions:
        return
    recent_ms = observed.summary.now_ms - _MISMATCH_MS
    found = sample_ratio_mismatch(arms.traffic(recent_ms, _settled_ms(watch, "draws")), alpha)
    if found.detected:
        yield (
            f"Sample ratio mismatch: the arm {found.arm!r} has {found.ratios[found.arm]:.1%} of "
            "the impressions that the logged propensities give it. Impressions are being lost or "
            f"repeated, or the arm is overruled after the draw. {_AUCTIONS}"
        )
    if campaign.experiment.groups and not withdrawn:
        names, shares = zip(*campaign.experiment.shares.items(), strict=True)
        since_ms = max(recent_ms, _settled_ms(watch, "shares"))
        rows = by_bucket(observed, names, since_ms)[..., Sum.ROWS]
        if (astray := shares_mismatch(rows, np.array(shares), alpha)).any():
            seen = rows.sum(1) / rows.sum()
            worst = int((astray * np.abs(seen / shares - 1)).argmax())
            yield (
                f"Sample ratio mismatch: the group {names[worst]!r} has {seen[worst]:.2%} of the "
                f"impressions, where its share is {shares[worst]:.2%}. Its lift may be biased. "
                f"{_AUCTIONS}"
            )


def silences(observed: Observed) -> Iterator[str]:
    campaign, progress, now_ms = observed.campaign, observed.progress, observed.summary.now_ms
    served, starts = observed.served.sum(1), observed.starts_ms
    quiet_ms = progress.impressions_ms - now_ms
    serving = not campaign.paused and any(
        not it.paused and (it.ends_ms or np.inf) > progress.impressions_ms for it in campaign.arms
    )
    if serving and quiet_ms > max(_QUIET_MS, 1.5 * _longest_gap_ms(observed)):
        due = served[starts > now_ms - DAY_MS].sum() * quiet_ms / DAY_MS
        if due >= _DUE:
            yield (
                f"This campaign's impressions stopped {quiet_ms // HOUR_MS:,} hours before the "
                "feed's latest. If it has ended, pause or delete it."
            )
    outcomes = np.bincount(observed.cohort, observed.outcomes, len(starts))
    if not outcomes.any():
        return
    feed = "clicks" if campaign.goal == "clicks" else "conversions"
    since = np.arange(len(starts)) > np.flatnonzero(outcomes)[-1]
    exposed = np.bincount(observed.cohort, observed.exposures, len(starts))
    rate = float(ratio(outcomes.sum(), exposed[~since].sum()))
    # Clicks come within moments, so a feed of them that is an hour behind has stopped. Conversions
    # may come in a nightly file, and the warning about a feed that is over a day behind has those.
    behind_ms = progress.impressions_ms - progress.clicks_ms
    stalled = feed == "clicks" and HOUR_MS < behind_ms <= 36 * HOUR_MS
    if (due := rate * (served if stalled else exposed)[since].sum()) >= _DUE:
        yield (
            f"The {feed} seem to have stopped: the latest {served[since].sum():,.0f} impressions "
            f"have none, where about {due:,.0f} were due."
        )


def shifts(observed: Observed) -> Iterator[str]:
    """The last day against the week before it, or in a young campaign the end against the rest."""
    evidence, now_ms = observed.evidence, observed.summary.now_ms
    starts = evidence.period_starts
    span_ms = now_ms - int(observed.starts_ms[observed.served.any(1).argmax()])
    days = span_ms >= 2 * DAY_MS
    back_ms = DAY_MS if days else span_ms // 4
    cut, first = bucket_of(np.array([now_ms - back_ms, now_ms - 8 * DAY_MS]), starts)
    periods = np.arange(len(starts))[:, None]
    windows = (periods >= cut, (first <= periods) & (periods < cut))
    when = "the last day than in the week before" if days else "the latest impressions than before"

    # Mantel and Haenszel's ratio within each context and arm, so that neither the bandit's own
    # moves nor a new mix of contexts passes for a change of rate.
    late, early = (evidence.outcomes.by_context(it).clip(0) for it in windows)
    late_seen, early_seen = (
        evidence.impressions.by_context(it * observed.delays.maturity).clip(0) for it in windows
    )
    late_share = ratio(late_seen, late_seen + early_seen)
    above, below = (late * (1 - late_share)).sum(), (early * late_share).sum()
    noise = np.sqrt(((late + early) * late_share * (1 - late_share)).sum())
    factor = _RATE_FACTOR if days else _RATE_FACTOR_WITHIN_A_DAY
    large = max(above, below) > factor * min(above, below)
    if large and below and abs(above - below) > _SHIFT_ERRORS * noise:
        what = "clicks" if observed.campaign.goal == "clicks" else "conversions"
        yield (
            f"The rate has shifted: {what} per impression are {abs(above / below - 1):.0%} "
            f"{'higher' if above > below else 'lower'} in {when}, for the same arms and contexts."
        )
    if days and evidence.contexts.dimensions:
        earlier_days = np.unique(starts[windows[1][:, 0]] // DAY_MS)
        each = [windows[1] & (starts // DAY_MS == day)[:, None] for day in earlier_days]
        traffic = [evidence.impressions.by_context(it).sum(1) for it in (windows[0], *each)]
        yield from _mix_shifts(observed, np.stack(traffic, 1).clip(0))


def _mix_shifts(observed: Observed, traffic: Floats) -> Iterator[str]:
    """`traffic` is contexts × days, the last day first."""
    contexts = observed.evidence.contexts
    for dimension, codes in zip(contexts.dimensions, contexts.codes.T, strict=True):
        counts = sum_rows_by(codes, traffic, dimension.size)
        sizes, before = counts.sum(0), counts[:, 1:].sum(1)
        if not sizes[0] or not before.any():
            return
        mixes, usual = ratio(counts, sizes), before / before.sum()
        moved = np.abs(mixes - usual[:, None]).sum(0) / 2
        chance = np.sqrt(np.count_nonzero(counts.any(1)) * (1 / sizes[0] + 1 / before.sum()))
        # A field such as the day of the week moves every day, and that is no news.
        if moved[0] > max(_MIX_MOVED + chance, 2 * np.average(moved[1:], weights=sizes[1:])):
            code = int(np.abs(mixes[:, 0] - usual).argmax())
            value = repr(dimension.label(code)[:60]) if code else "missing"
            yield (
                f"The context mix has shifted: {dimension.name!r} is {value} in "
                f"{mixes[code, 0]:.0%} of the last day's impressions, and {usual[code]:.0%} before."
            )


def _settled_ms(watch: Watch, aspect: str) -> int:
    return (since_ms := watch.since_ms(aspect)) and since_ms + SETTLING_MS


def _longest_gap_ms(observed: Observed) -> int:
    """In the last two weeks: a campaign may rest by night, or at weekends."""
    starts = observed.starts_ms
    busy = np.flatnonzero(observed.served.any(1) & (starts > starts[-1] - 14 * DAY_MS))
    return int((starts[busy[1:]] - starts[busy[:-1] + 1]).max(initial=0))
