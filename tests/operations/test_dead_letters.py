import orjson

GOOD = {"id": "a", "ts": 1_767_225_600_000, "campaign": "spring", "arm": "red"}


def test_dead_letters_are_listed_and_count_once_when_mended_and_resent(site):
    site.send("impressions", [GOOD | {"ts": 1_767_225_600}, b"\xff\x1b[2J"])
    site.work()
    listing = site.call("dead-letters")
    assert "Showing 2 of 2" in listing and "\x1b" not in listing
    assert site.call("dead-letters", "--kind", "clicks") == "No dead letters.\n"
    assert site.call("resend").startswith("Sent 0. Still invalid, and not sent: 2.")

    letters = [orjson.loads(line) for line in site.call("dead-letters", "--json").splitlines()]
    mended = [it | {"value": GOOD} if "value" in it else it for it in letters]
    (path := site.folder / "mended.jsonl").write_bytes(b"\n".join(map(orjson.dumps, mended)))
    for _ in range(2):
        assert site.call("resend", path).startswith("Sent 1. Still invalid, and not sent: 1.")
    assert site.work()["arms"]["red"]["impressions"] == 1


def test_a_bad_line_stops_a_resend_before_anything_is_sent(site):
    letter = {
        "topic": "bandit.impressions",
        "partition": 0,
        "offset": 0,
        "reason": "",
        "value": GOOD,
    }
    (path := site.folder / "mended.jsonl").write_bytes(orjson.dumps(letter) + b"\n{}")
    assert "mended.jsonl:2" in site.attempt("resend", path).output
    assert site.work()["arms"]["red"]["impressions"] == 0


def test_letters_may_be_mended_in_a_windows_editor(site):
    letter = {"topic": "bandit.impressions", "partition": 0, "offset": 0, "reason": ""}
    text = orjson.dumps(letter | {"value": GOOD}).decode() + "\r\n"
    (path := site.folder / "mended.jsonl").write_bytes(text.encode("utf-8-sig"))
    assert site.call("resend", path).startswith("Sent 1.")
