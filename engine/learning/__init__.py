"""From a campaign's tallies to its policy document and its status."""

from engine.learning.document import policy_document
from engine.learning.fitting import Fit, fit, needs_refit
from engine.learning.status import campaign_status
from policies.settings import Progress

__all__ = ["Fit", "Progress", "campaign_status", "fit", "needs_refit", "policy_document"]
