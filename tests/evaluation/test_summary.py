from banditstream import analysis

LOG = {
    "arm": ["red", "blue"] * 1000,
    "reward": [1, 0, 1, 0, 0, 1, 1, 0] * 250,
    "propensity": [0.5] * 2000,
}


def test_an_evaluation_prints_as_a_summary():
    found = analysis.evaluate(LOG, targets={"new": {"green": 1.0}, "red": {"red": 1.0}})
    head, verdict, numbers, refusal, reason, *notes = repr(found).splitlines()
    assert head == "2,000 decisions, 95% intervals. Logged reward per impression: 0.500 ± 0.022"
    assert verdict == "red is better than the logging policy"
    assert numbers == "  0.750 ± 0.027 by dr; +0.250 ± 0.022 against the log; ESS 1,000"
    assert refusal == "new cannot be judged on this log"
    assert reason.strip() == found.targets[1].lead.reason
    assert notes == found.notes
