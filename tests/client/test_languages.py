"""Runs the JavaScript and Go clients' own tests, and holds all three clients to one answer."""

import json
import os
import random
import shutil
import subprocess

import pytest

from banditstream import Client
from tests.client.cases import drawn, random_document, random_request
from tests.client.write_vectors import EXAMPLE, ROOT
from tests.gateway.support import compile_js

PROGRAMS = {"js": "npm", "go": "go"}


def run(language, command, **variables):
    done = subprocess.run(
        command.split(),
        cwd=ROOT / "clients" / language,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


@pytest.fixture(scope="module", params=PROGRAMS)
def language(request):
    if not shutil.which(program := PROGRAMS[request.param]):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    if request.param == "js":
        compile_js(ROOT / "clients/js")
    return request.param


@pytest.fixture(scope="module")
def pythons_answers(tmp_path_factory):
    rng = random.Random(7)
    documents = [random_document(rng, number) for number in range(500)]
    client = Client.from_documents(documents)
    draws = [
        {"campaign": name, "request": request, "expect": drawn(client, name, request)}
        for policy in documents
        for name, request in [(policy["campaign"], random_request(rng, policy)) for _ in range(200)]
    ]
    assert sum(draw["expect"] is not None for draw in draws) > len(draws) / 2
    path = tmp_path_factory.mktemp("vectors") / "random.json"
    path.write_text(
        json.dumps({"documents": documents, "draws": draws, "rates": [], "refused": []})
    )
    return path


def test_its_own_tests_and_the_vectors_pass(language):
    node = "node --test test/client.test.js test/vectors.test.js"
    run(language, {"js": node, "go": "go test -count=1 ./..."}[language])


def test_it_agrees_with_python_on_100_000_random_cases(language, pythons_answers):
    commands = {"js": "node --test test/vectors.test.js", "go": "go test -count=1 -run TestVectors"}
    run(language, commands[language], VECTORS=str(pythons_answers))


def test_its_example_prints_the_impression_that_python_would(language, gateway):
    gateway.policies = [EXAMPLE]
    command = {"js": "node example.js", "go": "go run ./example"}[language]
    printed = run(language, f"{command} {gateway.url} spring", BANDITSTREAM_TOKEN="key")
    (event,) = json.loads(printed)["impressions"]
    choice = Client.from_documents([EXAMPLE]).choose("spring", "req-1", {"device": "ios"})
    assert event == choice.impression(ts=event["ts"])
