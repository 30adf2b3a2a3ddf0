"""The sections on groups and on arms."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from engine.campaigns.experiment import CHALLENGER, CONTROL, MAIN
from engine.errors import InputError
from engine.experiments.arms import MAX_ARMS
from engine.offline.trials import contest_of
from engine.reporting.parts import Row, Section, amount_text, lift_text, rate_text
from engine.reporting.subject import Subject
from evaluation.experiments.comparison import Contest, compare
from evaluation.experiments.strata import Strata

Entries = Mapping[str, Mapping[str, Any]]

_LEARNING = {
    "own": "Each group learns only from its own traffic, and from what came before the experiment.",
    "shared": "The groups learn from each other's traffic, so none pays in full for exploring.",
    None: "The experiment has ended.",
}
_BASES = {
    "propensities": "Impressions are weighted by 1 / propensity, which undoes adaptive traffic.",
    "partial propensities": (
        "With `explore: 0`, each arm is judged only on the requests where it had a chance."
    ),
    "periods": (
        "Without propensities, arms are compared within periods but not within contexts. That is "
        "fair only if the context did not steer the choice."
    ),
}


def groups_section(subject: Subject) -> Section | None:
    found = subject.status.get("experiment") if subject.status else _groups_in_rows(subject)
    if not found:
        return None
    groups, goal = found["groups"], subject.goal
    lead = [
        _sentence(name, it, found["control"], goal) for name, it in groups.items() if it["verdict"]
    ]
    if (duel := found.get("challenger")) and duel["verdict"] and duel["over"] != found["control"]:
        lead.append(_sentence(CHALLENGER, duel, duel["over"], goal))
    notes = [_LEARNING[found["learning"]]] if "learning" in found else []
    for name, it in groups.items():
        facts = [f"serves {it['serves']}"] if it.get("serves") else []
        facts += [f"has {it['share']:.1%} of the traffic"] if it.get("share") else []
        if it.get("since_ms"):
            moment = datetime.fromtimestamp(it["since_ms"] / 1000, UTC)
            facts.append(f"counts from its change at {moment:%Y-%m-%d %H:%M} UTC")
        if it.get("design_effect", 1) >= 1.5:
            facts.append(f"has {it['design_effect']:.1f} times the variance from repeat users")
        notes += [f"{name} {', and '.join(facts)}."] if facts else []
    lead = lead or ["No outcomes can be compared yet."]
    return _section("experiment", "Groups", "group", found, groups, goal, lead, notes)


def arms_section(subject: Subject) -> Section | None:
    if not subject.status and "arm" not in subject.rows:
        return None
    if subject.status and subject.campaign and subject.campaign.shortlisted:
        return None
    sums = subject.status.get("arm_sums")
    if subject.status and not sums:
        return Section("arms", "Arms", None, ["No impressions can be compared yet."])
    notes: list[str] = []
    try:
        batch = subject.rows_by("arm") if not sums or sums["candidates_vary"] else None
    except InputError as error:
        if not sums:
            raise
        batch = None
        notes.append(f"Arms that are not always candidates need logged decisions. {error}.")
    if batch:
        contest = contest_of(batch, MAX_ARMS)
        basis = "propensities" if "propensity" in batch else "periods"
        if "candidates" in batch:
            notes.append("Each lift is on the requests for which both arms were candidates.")
        if sums:
            notes.append("Candidates vary, so this counts only logged decisions that have closed.")
    elif sums:
        contest, basis = _contest_of_sums(sums, subject.status["arms"]), sums["basis"]
        if subject.campaign and any(it.where for it in subject.campaign.exclude):
            notes.append("Traffic that is excluded by its context is still in these figures.")
    else:
        return None
    if len(contest.names) == MAX_ARMS:
        notes.append(f"These are the {MAX_ARMS} busiest arms.")
    if not subject.status and subject.control not in contest.names and "group" in subject.rows:
        named_a_group = subject.control in subject.rows.labels("group")[1]
        subject = replace(subject, control=None) if named_a_group else subject
    shown = [name for name, count in zip(contest.names, contest.impressions, strict=True) if count]
    control = subject.control_arm(shown or contest.names)
    arms = _entries(contest, control)
    lead = [
        _sentence(name, it, control, subject.goal)
        for name, it in arms.items()
        if it["verdict"] == "better"
    ][:3] or [f"No arm is clearly better than {control} so far."]
    data = {"control": control, "basis": basis, "arms": arms}
    return _section("arms", "Arms", "arm", data, arms, subject.goal, lead, [_BASES[basis], *notes])


def _groups_in_rows(subject: Subject) -> dict[str, Any] | None:
    if "group" not in subject.rows or not len(batch := subject.rows_by("group")):
        return None
    contest = contest_of(batch, MAX_ARMS)
    if len(contest.names) < 2:
        return None
    choices = (subject.control, CONTROL, MAIN, contest.names[0])
    control = next(it for it in choices if it is not None and it in contest.names)
    return {"control": control, "groups": _entries(contest, control)}


def _contest_of_sums(sums: Mapping[str, Any], counts: Entries) -> Contest:
    names = tuple(sums["arms"])
    strata = Strata(names, np.array(sums["eras"]), np.ones(len(names)), np.array(sums["doubt"]))
    seen = np.flatnonzero(strata.rows.sum(0)).tolist()
    rivals = [at for at in seen if counts[names[at]]["probability"]] or seen
    return Contest(names, [counts[name]["impressions"] for name in names], strata.among, rivals)


def _entries(contest: Contest, control: str) -> dict[str, dict[str, Any]]:
    """The control, and then the best first."""
    entries = compare(contest, control)

    def rank(name: str) -> tuple[bool, float]:
        lift = entries[name].lift
        return name != control, -lift.difference.value if lift else np.inf

    return {name: entries[name].to_dict() for name in sorted(entries, key=rank)}


def _section(
    key: str,
    title: str,
    noun: str,
    data: Mapping[str, Any],
    entries: Entries,
    goal: str,
    lead: Sequence[str],
    notes: Sequence[str],
) -> Section:
    headers = [noun, "impressions", "rate", "lift", "verdict"]
    rows = [
        Row(
            [
                name,
                f"{it['impressions']:,}",
                amount_text(it["rate"], goal),
                _change(it, goal),
                "control" if name == data["control"] else it["verdict"] or "–",
                "–" if it["chance_best"] is None else f"{it['chance_best']:.1%}",
                "–" if it["expected_loss"] is None else rate_text(it["expected_loss"], goal),
            ],
            it["difference"],
        )
        for name, it in entries.items()
    ]
    headers += ["chance best", "expected loss"]
    return Section(key, title, data, lead, headers, rows, None, notes)


def _change(entry: Mapping[str, Any], goal: str) -> str:
    """A ratio to a rate that may be 0, or below, says nothing: the difference stands in."""
    if entry["lift"] and (entry["lift"]["low"] is not None or entry["difference"]["low"] is None):
        return lift_text(entry["lift"])
    return amount_text(entry["difference"], goal, "+")


def _sentence(name: str, entry: Mapping[str, Any], control: str, goal: str) -> str:
    verdict = entry["verdict"]
    relation = "cannot yet be told from" if verdict == "undecided" else f"is {verdict} than"
    return f"{name} {relation} {control}: {_change(entry, goal)}."
