"""Reads a campaigns file."""

from pathlib import Path

from engine.campaigns.campaign import Campaign, prior_spec
from engine.campaigns.parse import parse_campaign
from engine.campaigns.setting import Setting
from engine.documents import read_document
from engine.errors import InputError

MAX_CAMPAIGNS = 10_000

_EXAMPLE = "{campaigns: {spring: {arms: [red, blue]}}}"


def read_campaigns(path: str | Path) -> list[Campaign]:
    """Checks every campaign in a YAML or JSON file, and raises `InputError` on the first fault."""
    path = Path(path)
    document = read_document(path)
    try:
        if not isinstance(document, dict) or "campaigns" not in document:
            raise InputError(f"there is no top-level key campaigns; write {_EXAMPLE}")
        # Keys that start with x- hold YAML anchors, as in a Compose file.
        top = Setting("", {key: it for key, it in document.items() if not key.startswith("x-")})
        listed = top.keys(("campaigns",), _EXAMPLE)["campaigns"]
        entries = listed.entries("{spring: {arms: [red, blue]}}", MAX_CAMPAIGNS)
        if not entries:
            listed.refuse(f"name at least one, as in {_EXAMPLE}")
        return [_parse_with_log(name, it.value, path.parent) for name, it in entries.items()]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _parse_with_log(name: str, spec: object, folder: Path) -> Campaign:
    """Replaces a prior's `log` by the numbers learned from it, since workers read no files."""
    prior = spec.get("prior") if isinstance(spec, dict) else None
    if not (isinstance(spec, dict) and isinstance(prior, dict) and "log" in prior):
        return parse_campaign(name, spec)
    from engine.campaigns.past_log import prior_from_log  # slow to import, and seldom needed

    stated = {key: value for key, value in prior.items() if key not in ("log", "columns")}
    campaign = parse_campaign(name, spec | {"prior": stated})
    setting = Setting("", None).child(name, None).child("prior", None)
    learned = prior_from_log(
        campaign,
        folder,
        setting.child("log", prior["log"]),
        setting.child("columns", prior.get("columns")),
    )
    return parse_campaign(name, spec | {"prior": prior_spec(learned) | stated})
