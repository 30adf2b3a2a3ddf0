"""A short run of the harness. `make chaos` is the long one."""

import pytest

from tests.chaos import faults
from tests.chaos.harness import Harness, compile_first

# Each fault has deadlines of its own, which together pass the usual limit.
pytestmark = [pytest.mark.kafka, pytest.mark.timeout(900)]


@pytest.fixture(scope="module", autouse=True)
def compiled(tmp_path_factory):
    compile_first(tmp_path_factory.mktemp("compiled"))


def lose_a_commit_of_attribution(harness):
    faults.spring(harness, "commit-lost", ["blocks"])


def test_nothing_is_lost_or_doubled_through_a_few_faults(kafka, tmp_path, prefix):
    plan = [
        lose_a_commit_of_attribution,
        faults.lose_the_answer_to_a_commit,
        faults.crash_before_rocksdb,
        faults.abort_input,
        faults.zombie,
        faults.crash_before_publish,
        faults.wipe_a_disk,
    ]
    harness = Harness(kafka, tmp_path, prefix, seed=1, expiring=True)
    status = harness.run(plan, print)
    assert 0 < status["pending"] < status["events"]["impressions"]["counted"], "some has expired"
    assert "[^" not in harness.workers[0].log.read_text(), "Faust's chatter stays out of the log"


def test_the_harness_fails_when_outputs_commit_apart_from_state(kafka, tmp_path, prefix):
    broken = {"BROKEN_COMMIT": "1"}
    harness = Harness(kafka, tmp_path, prefix, seed=1, expiring=False, workers=1, env=broken)
    with pytest.raises(AssertionError, match="arms differ"):
        harness.run([lose_a_commit_of_attribution])
