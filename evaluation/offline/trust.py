"""Decides which propensities a log's estimates should rest on."""

from dataclasses import dataclass

from evaluation.experiments.mismatch import sample_ratio_mismatch
from evaluation.offline.estimators import Source
from evaluation.offline.survey import Survey

# Once a mismatch is certain, modest evidence is enough to tell its kind.
_EXCESS_P_VALUE = 0.05


@dataclass(frozen=True)
class Trust:
    source: Source
    doubts: dict[Source, str]
    """Why the estimates from a source are unreliable, whatever the target."""
    note: str | None = None
    mismatch: bool = False

    @property
    def leading(self) -> str:
        return "dr" if self.source == "logged" else "snipw_estimated"


def judge(survey: Survey) -> Trust:
    doubts: dict[Source, str] = {}
    if not (survey.uniform or survey.explored_rows):
        doubts["uniform"] = "replay needs arms drawn uniformly, and this log does not show that"
    if not survey.has_propensities:
        note = (
            "The log has no propensities, so they are estimated. That is sound only if the context "
            "has every field that the logging policy used."
        )
        return Trust("estimated", doubts, note)
    traffic = survey.traffic()
    found = sample_ratio_mismatch(traffic) if traffic else None
    if not (found and found.detected):
        return Trust("logged", doubts)
    fact = f"arm {found.arm!r} has {found.ratios[found.arm]:.2f} of the impressions due to it"
    doubts["logged"] = doubts["uniform"] = f"impressions do not follow the propensities: {fact}"
    # Lost auctions leave some arm with more than its share. Missing overlap leaves none.
    if found.excess_p_value > _EXCESS_P_VALUE:
        doubts["estimated"] = (
            f"no overlap: {fact} and no arm has more, so some requests could not get it; "
            "log each request's candidates"
        )
        return Trust("estimated", doubts, None, mismatch=True)
    note = (
        f"Impressions do not follow the logged propensities ({fact}), as when only won auctions "
        "are logged. Estimated propensities lead, and values are per impression."
    )
    return Trust("estimated", doubts, note, mismatch=True)
