"""Excluding traffic through the command line. The worker restarts between every two steps."""

from tests.operations.conftest import START_MS


def leader(status):
    return max(status["arms"], key=lambda arm: status["arms"][arm]["probability"])


def test_a_period_is_excluded_and_included_again(site):
    site.traffic(red=100, blue=10)
    assert leader(site.traffic(red=0, blue=900)) == "blue"
    site.call("exclude", "spring", "bots", "--from", START_MS + 1_200_000)
    status = site.work()
    assert leader(status) == "red" and status["arms"]["blue"]["clicks"] == 910
    assert "Not learned from, as 'bots': 2,000 impressions, from" in site.call("status")

    # A file that knows nothing of it leaves it be, and a borrower of the prior obeys it.
    summer = {"arms": ["red", "blue"], "prior": {"campaign": "spring"}}
    site.apply(spring={"arms": ["red", "blue"]}, summer=summer)
    assert leader(site.work()) == leader(site.status()["campaigns"]["summer"]) == "red"

    site.call("include", "spring", "bots")
    status = site.work()
    assert leader(status) == "blue" and "excluded" not in status
