"""The changes that operators ask for. Each is redone on the newest state if it loses a race."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import msgspec

from engine.campaigns import parse_campaign
from engine.errors import InputError
from engine.operations.merging import merge_file
from engine.operations.records import Desired, Spec

Edit = Callable[[str, Desired], Desired]


def apply_file(written: Spec, force: bool) -> Edit:
    def edit(name: str, current: Desired) -> Desired:
        if force:
            return Desired(written, current.controls, written)
        merged = merge_file(name, current, written)
        try:
            return Desired(parse_campaign(name, merged).spec, current.controls, written)
        except InputError as error:
            raise InputError(
                f"with the changes made since the last apply, {error}. --force overrules them."
            ) from None

    return edit


def set_paused(arms: Sequence[str], paused: bool) -> Edit:
    """With no arms, of the whole campaign."""

    def change(name: str, spec: Spec) -> None:
        for entry in [_arm(name, spec, arm) for arm in arms] or [spec]:
            entry["paused"] = paused

    return _of_spec(change)


def add_arms(arms: Sequence[str], paused: bool) -> Edit:
    def change(name: str, spec: Spec) -> None:
        for arm in arms:
            spec["arms"].setdefault(arm, {"paused": paused})

    return _of_spec(change)


def remove_arms(arms: Sequence[str]) -> Edit:
    def change(name: str, spec: Spec) -> None:
        if "parts" in spec:
            raise InputError(f"{name} makes its arms from parts; pause one, or use exclude_parts")
        for arm in set(arms):
            _arm(name, spec, arm)
            # Its entries in per-arm settings go with it.
            for entries in (spec, spec["policy"], spec.get("prior", {})):
                for key, by_arm in entries.items():
                    if isinstance(by_arm, dict) and (key == "arms" or entries is spec["policy"]):
                        by_arm.pop(arm, None)
        if not spec["arms"]:
            raise InputError(f"{name} would have no arms left; pause or delete it instead")

    return _of_spec(change)


def set_policy(policy: Spec) -> Edit:
    return _of_spec(lambda name, spec: spec.update(policy=policy))


def exclude(label: str, exclusion: Spec) -> Edit:
    return _of_spec(lambda name, spec: spec["exclude"].update({label: exclusion}))


def include(labels: Sequence[str]) -> Edit:
    def change(name: str, spec: Spec) -> None:
        for label in set(labels):
            if spec["exclude"].pop(label, None) is None:
                raise InputError(
                    f"{name} has no exclusion {label[:300]!r}; `banditstream status` lists them"
                )

    return _of_spec(change)


def freeze() -> Edit:
    return _of_controls(frozen=True)


def unfreeze() -> Edit:
    return _of_controls(frozen=False, rollback=None)


def roll_back(version: int, status: Mapping[str, Any]) -> Edit:
    kept = [it["version"] for it in status.get("versions", ())]

    def edit(name: str, current: Desired) -> Desired:
        _existing(name, current)
        if version not in (*kept, status.get("version")):
            listed = ", ".join(map(str, kept)) or "none yet"
            raise InputError(f"version {version} of {name} is not kept; these are: {listed}")
        return _of_controls(rollback=version)(name, current)

    return edit


def reset(now_ms: int) -> Edit:
    return _of_controls(reset=now_ms)


def delete(name: str, current: Desired) -> Desired:
    return Desired(None, current.controls)


def _of_spec(change: Callable[[str, Spec], None]) -> Edit:
    def edit(name: str, current: Desired) -> Desired:
        spec = deepcopy(_existing(name, current))
        change(name, spec)
        return replace(current, spec=parse_campaign(name, spec).spec)

    return edit


def _of_controls(**values: bool | int | None) -> Edit:
    def edit(name: str, current: Desired) -> Desired:
        _existing(name, current)
        return replace(current, controls=msgspec.structs.replace(current.controls, **values))

    return edit


def _existing(name: str, current: Desired) -> Spec:
    if current.spec is None:
        raise InputError(f"there is no campaign {name!r}; check its name, or apply it first")
    return current.spec


def _arm(name: str, spec: Spec, arm: str) -> Spec:
    if "parts" in spec:
        return spec["arms"].setdefault(arm, {})  # parsing checks that it is a combination
    if arm not in spec["arms"]:
        close = get_close_matches(arm[:300], spec["arms"], 1)
        remedy = f"did you mean {close[0]!r}?" if close else "`banditstream status` lists its arms"
        raise InputError(f"{name} has no arm {arm[:300]!r}; {remedy}")
    return spec["arms"][arm]
