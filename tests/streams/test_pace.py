from streams import pace
from streams.pace import Pace


def run(steady, seconds, bytes_a_second, left=0, start_ms=0):
    """Twelve partitions, each of which always has input. Returns the steps of the last 30 s."""
    stepped, steps = [start_ms] * 12, 0
    for now_ms in range(start_ms, start_ms + seconds * 1000, 50):
        for place, last_ms in enumerate(stepped):
            if steady.due(place % 3 * 0.4, last_ms, now_ms):
                steady.stepped(now_ms, bytes_a_second * (now_ms - last_ms) // 12_000, left)
                stepped[place] = now_ms
                steps += now_ms >= start_ms + (seconds - 30) * 1000
    return steps


def test_a_trickle_slows_down_and_a_rest_restores_quick_answers():
    steady = Pace()
    assert steady.period_ms == pace.QUICK_MS
    assert run(steady, 60, 20_000) == 12 * 30_000 // pace.SLOW_MS
    steady.stepped(200_000, 200, 0)
    assert steady.period_ms == pace.QUICK_MS


def test_traffic_pays_for_more_steps_unless_it_is_a_backlog():
    steady = Pace()
    assert run(steady, 60, 10_000_000) == 12 * 30_000 // pace.BUSY_MS
    assert 8e6 < steady.load < 12e6
    run(steady, 5, 10_000_000, left=1_000_000, start_ms=60_000)
    assert (steady.period_ms, steady.load) == (pace.SLOW_MS, 0)


def test_a_given_period_holds():
    assert run(Pace(1_000), 60, 20_000) == run(Pace(1_000), 60, 10_000_000) == 12 * 30


def test_long_steps_give_way_to_a_change_but_never_for_long():
    steady = Pace()
    steady.settings_changed(10_000)
    assert steady.gives_way(9_900, 10_100)
    assert not steady.gives_way(9_900, 10_000 + pace.GIVE_WAY_MS)
    assert not steady.gives_way(10_100 - pace.LONGEST_WAIT_MS, 10_100)
