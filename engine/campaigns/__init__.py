"""Campaigns: their settings, the checks on them, and the files that hold them."""

from engine.campaigns.campaign import DEFAULT_WINDOWS, Arm, Campaign
from engine.campaigns.files import read_campaigns
from engine.campaigns.parse import parse_campaign

__all__ = ["DEFAULT_WINDOWS", "Arm", "Campaign", "parse_campaign", "read_campaigns"]
