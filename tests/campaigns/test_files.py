import gzip
import json

import numpy as np
import pytest

from engine.campaigns import parse_campaign, read_campaigns
from engine.errors import InputError

YAML = "campaigns:\n  spring:\n    arms: [no, 007, 1.10, café]\n    explore: 0.1\n"
JSON = '{"campaigns": {"spring": {\n\t"arms": ["no", "007", 1.10, "caf\\u00e9"], "explore": 1e-1}}}'


def read(tmp_path, content, name="campaigns.yaml"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_campaigns(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.yaml", YAML),
        ("c.yml", "\ufeff" + YAML.replace("\n", "\r\n")),
        ("c.yaml", YAML.encode("utf-16")),
        ("c.yaml.gz", gzip.compress(YAML.encode(), mtime=0)),
        ("c.json", "\ufeff" + JSON),
        ("C.JSON.gz", gzip.compress(JSON.encode(), mtime=0)),
    ],
    ids=range(6),
)
def test_files_as_people_save_them(tmp_path, name, content):
    expected = parse_campaign("spring", {"arms": ["no", "007", "1.10", "café"], "explore": 0.1})
    assert read(tmp_path, content, name) == [expected]


def test_anchors_share_settings(tmp_path):
    text = "x-base: &base {goal: value, explore: 0.2}\n"
    text += (
        "campaigns:\n  a:\n    <<: *base\n    explore: 0\n    arms:\n      red:\n      blue: ~\n"
    )
    (campaign,) = read(tmp_path, text)
    assert (campaign.goal, campaign.explore, campaign.arm_names) == ("value", 0, ("blue", "red"))


BOMB = "x-0: &a0 [x, x]\n" + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.yaml", YAML + "    explore: 0.2\n", "line 5: the key 'explore' is repeated"),
        ("c.json", '{"campaigns": {}, "campaigns": {}}', "'campaigns' is repeated"),
        ("c.yaml", BOMB, "aliases are expanded"),
        ("c.yaml", "campaigns: &a [*a]", "refers to itself"),
        ("c.yaml", "campaigns:\n\tspring: 1", "c.yaml:2: not valid YAML"),
        ("c.yaml", YAML.encode("cp1252"), "save it as UTF-8"),
        ("c.yaml.gz", gzip.compress(YAML.encode(), mtime=0)[:-9], "ended before"),
        ("c.yaml", "", "no top-level key campaigns"),
        ("c.yaml", "campaigns:", "name at least one"),
        ("c.yaml", YAML.replace("0.1", "5"), "c.yaml: spring.explore is '5'; use a share"),
    ],
    ids=range(10),
)
def test_bad_files_name_their_fault(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, name)


def log_campaign(**prior):
    spec = {"arms": ["red", "blue", "new"], "goal": "conversions"}
    return json.dumps({"campaigns": {"spring": spec | {"prior": {"log": "past.csv", **prior}}}})


def test_a_past_log_becomes_a_few_numbers(tmp_path):
    rng, day, size = np.random.default_rng(0), 86_400_000, 20_000
    lines = ["creative,ts,conversion_ts"]
    for arm, rate in {"red": 0.1, "blue": 0.2, "gone": 0.15}.items():
        times = 1_767_225_600_000 + rng.integers(0, 8 * day, size)
        converted = times + rng.exponential(day, size).astype(int)
        seen = (rng.random(size) < rate) & (converted < times.max())
        lines += [
            f"{arm},{a},{b if c else ''}" for a, b, c in zip(times, converted, seen, strict=True)
        ]
    (tmp_path / "past.csv").write_text("\n".join(lines))
    (campaign,) = read(tmp_path, log_campaign(columns={"arm": "creative"}))
    # Four standard errors of 2,000 conversions.
    assert campaign.prior.arm_rates == pytest.approx({"red": 0.1, "blue": 0.2}, rel=0.09)
    assert dict(campaign.prior.delay)[day] == pytest.approx(1 - np.exp(-1), abs=0.03)
    assert parse_campaign("spring", campaign.spec) == campaign
    assert len(json.dumps(campaign.spec)) < 2000


@pytest.mark.parametrize(
    ("log", "message"),
    [
        ("item,ts,conversion_ts\nred,1767225600000,", "no column 'arm'.*spring.prior.columns"),
        ("arm,ts,conversion_ts\nred,1767225600000,\nred,soon,", "line 3: ts is 'soon'"),
        ("arm,ts,conversion_ts\nred,1767225600000,", "has no conversions"),
    ],
)
def test_a_bad_log_names_its_fault(tmp_path, log, message):
    (tmp_path / "past.csv").write_text(log)
    with pytest.raises(InputError, match=message):
        read(tmp_path, log_campaign())
