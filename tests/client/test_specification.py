import json
import random
import re
from dataclasses import asdict

import pytest

from banditstream import BadDocument, Client, NoChoice
from tests.client import reference, write_vectors
from tests.client.cases import NOW, drawn, random_document, random_request

VECTORS = json.loads(write_vectors.VECTORS.read_bytes())


def test_the_published_vectors_are_those_of_the_reference():
    assert write_vectors.vectors() == VECTORS


def test_the_client_passes_the_vectors():
    client = Client.from_documents(VECTORS["documents"])
    for case in VECTORS["draws"]:
        assert drawn(client, case["campaign"], case["request"]) == case["expect"]
    for case in VECTORS["rates"]:
        try:
            rate = asdict(client.rate(case["campaign"], case["arm"], case["context"]))
        except NoChoice:
            rate = None
        assert rate == case["expect"]


@pytest.mark.parametrize("case", VECTORS["refused"], ids=lambda case: case["why"])
def test_bad_documents_are_refused(case):
    with pytest.raises(BadDocument):
        Client.from_documents([json.dumps(case["document"])])


def test_the_examples_in_the_specification_are_true():
    client = Client.from_documents([write_vectors.EXAMPLE])
    rows = re.findall(
        r"^\| `(\{\"id.*)` \| (\d+) \| (.*) \| (.*) \|$", write_vectors.SPECIFICATION, re.M
    )
    assert rows
    for written, ticket, tickets, result in rows:
        request = json.loads(written) | {"ts": NOW}
        got = drawn(client, "spring", request)
        held = zip(got["candidates"], got["tickets"], strict=True)
        assert int(ticket) == reference.hashed("spring", "arm", request["id"])
        assert tickets == ", ".join(f"{arm} {count}" for arm, count in held)
        assert result == f"{got['arm']}, `{got['slice']}`"


def test_the_client_agrees_with_the_reference_on_random_cases():
    rng = random.Random(2)
    for number in range(200):
        policy = random_document(rng, number)
        client = Client.from_documents([policy])
        for request in (random_request(rng, policy) for _ in range(20)):
            assert drawn(client, policy["campaign"], request) == reference.draw(policy, request)


def test_a_damaged_document_is_refused_or_still_serves():
    def slots(value):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            if isinstance(value[key], dict | list):
                yield from slots(value[key])

    rng = random.Random(3)
    refused = 0
    for _ in range(1000):
        policy = json.loads(json.dumps(random_document(rng, 1)))
        requests = [random_request(rng, policy) for _ in range(3)]
        holder, key = rng.choice(list(slots(policy)))
        holder[key] = rng.choice([None, -1, 99, 10**400, 0.5, float("nan"), "\ud800", [], {}, True])
        try:
            client = Client.from_documents([json.dumps(policy)])
        except BadDocument:
            refused += 1
            continue
        for request in requests:
            answer = drawn(client, policy["campaign"], request)
            assert answer is None or sum(answer["tickets"]) == 2**32
    assert 500 < refused < 1000
