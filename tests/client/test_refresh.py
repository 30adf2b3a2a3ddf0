import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from banditstream import BadDocument, Client, Unavailable
from tests.client.cases import document, eventually, served

RED = document({"red": 1}, version=2)
BLUE = document({"blue": 1}, version=3)
AUTUMN = document({"gold": 1}, campaign="autumn")


def lines(*documents):
    return "".join(json.dumps(each) + "\n" for each in documents)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "policies.jsonl").write_text(lines(RED, AUTUMN))
    return tmp_path / "policies.jsonl"


def test_a_file_is_followed_through_changes_and_deletions(path):
    with Client.from_file(path) as client:
        assert client.campaigns == ["autumn", "spring"]
        path.write_text(json.dumps(BLUE, indent=2))
        eventually(lambda: served(client) == "blue")
        assert client.campaigns == ["spring"]
    path.write_text(lines(AUTUMN))
    time.sleep(0.6)
    assert served(client) == "blue"


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (lines(BLUE)[:-9], "not JSON"),
        (lines(BLUE | {"format": 3}), "upgrade"),
        (lines(BLUE | {"version": 1}), "older"),
        ("", "empty"),
        (None, "No such file"),
    ],
)
def test_the_last_good_policy_outlasts_a_bad_file(path, text, problem):
    with Client.from_file(path) as client:
        path.unlink() if text is None else path.write_text(text)
        eventually(lambda: problem in (client.health("spring").problem or ""))
        eventually(lambda: client.health("spring").age > 0.4)
        assert (served(client), client.health("spring").version) == ("red", 2)
        path.write_text(lines(BLUE))
        eventually(lambda: served(client) == "blue" and client.health().problem is None)


def test_one_bad_document_holds_back_no_other(path):
    path.write_text(lines(RED | {"format": 3}, AUTUMN))
    with Client.from_file(path) as client:
        assert (served(client), served(client, "autumn")) == ("nothing", "gold")
        assert client.health("autumn").problem is None


def test_a_file_with_nothing_good_fails_at_once(path):
    path.write_text("campaigns:\n  spring: {}\n")
    with pytest.raises(BadDocument, match=r"policies\.jsonl.*not JSON"):
        Client.from_file(path)


def test_each_choice_comes_whole_from_one_version():
    client = Client.from_documents([document({"0": 1}, version=0)])

    def choose(_):
        seen, deadline = set(), time.monotonic() + 20
        # On a busy machine, a whole batch may pass before the updates get a turn.
        while len(seen) < 2 and time.monotonic() < deadline:
            choices = (client.choose("spring", i) for i in range(10_000))
            seen |= {(it.arm, it.version) for it in choices}
        return seen

    with ThreadPoolExecutor(3) as pool:
        tasks = [pool.submit(choose, n) for n in range(3)]
        version = 0
        while not all(task.done() for task in tasks):
            version += 1
            client.update(document({str(version): 1}, version=version))
    seen = set().union(*(task.result() for task in tasks))
    assert len(seen) > 1
    assert all(arm == str(version) for arm, version in seen)


def test_the_gateway_is_followed_through_an_outage(gateway):
    with Client.from_http(gateway.url + "/", token="key", campaigns=["spring", "a&b"]) as client:
        assert served(client) == "red"
        long_poll = "/v1/policies?campaign=spring&campaign=a%26b&wait=20&since="
        eventually(lambda: any(path.startswith(long_poll) for path in gateway.paths))
        gateway.failing = 503
        eventually(lambda: "503" in (client.health().problem or ""))
        assert served(client) == "red"
        gateway.failing, gateway.policies = None, [BLUE]
        eventually(lambda: served(client) == "blue" and client.health().problem is None)


def test_a_refused_token_is_explained_and_never_shown(gateway, caplog):
    with pytest.raises(Unavailable, match="401; check the token") as raised:
        Client.from_http(gateway.url, token="hunter2", timeout=1)
    assert "hunter2" not in str(raised.value) + caplog.text


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_keeps_refreshing(path):
    with Client.from_file(path) as client:
        if (child := os.fork()) == 0:
            try:
                eventually(lambda: served(client) == "blue")
                os._exit(0)
            finally:
                os._exit(1)
        path.write_text(lines(BLUE))
        assert os.waitpid(child, 0)[1] == 0
