"""The section on which contexts gain from an arm, or a group, over the control."""

from dataclasses import asdict

from engine.campaigns.experiment import CONTROL, MAIN
from engine.errors import InputError
from engine.offline.trials import users_of
from engine.reporting.parts import Plot, Row, Section, amount_text
from engine.reporting.subject import Subject


def uplift_section(subject: Subject) -> Section | None:
    if (name := subject.uplift) is None:
        return None
    from evaluation.experiments.uplift import uplift  # scikit-learn is slow to import

    arms, groups = ([*filter(None, subject.rows.labels(it)[1])] for it in ("arm", "group"))
    if name in arms:
        by, control = "arm", subject.control_arm(arms)
    elif name in groups:
        choices = (subject.control, CONTROL, MAIN, min(groups))
        by, control = "group", next(it for it in choices if it is not None and it in groups)
    else:
        raise InputError(f"--uplift is {name!r}; use one of {sorted(arms)[:20] + sorted(groups)}")
    if name == control:
        raise InputError(f"--uplift is {name!r}, which is the control; name another with --control")
    batch, goal = subject.rows_by(by), subject.goal
    found = uplift(batch, name, control, users_of(batch))
    rows = [
        Row(
            [
                f"{it.field}: {it.values}",
                f"{it.share:.1%}",
                amount_text(asdict(it.gain), goal, "+"),
            ],
            asdict(it.gain),
        )
        for it in found.segments
    ]
    helps = "does better" if found.area.low > 0 else "is not clearly better"
    lines = {
        "the most promising first": found.curve,
        "at random": [it * found.gain.value for it in found.shares],
    }
    return Section(
        "uplift",
        f"Uplift of {name} over {control}",
        {by: name, "control": control, **asdict(found)},
        [
            f"Given to everyone, {name} gains {amount_text(asdict(found.gain), goal, '+')}.",
            f"Choosing by context {helps} than choosing at random: the area between the curves "
            f"is {amount_text(asdict(found.area), goal, '+')}.",
        ],
        ["context", "traffic", "gain per impression"],
        rows,
        Plot("share of requests", "gain per impression", found.shares, lines),
        [f"On {found.held_out_rows:,} held-out rows. These intervals are for a single look."],
    )
