"""Rate limits and back-offs."""

from itertools import islice

from hypothesis import given
from hypothesis import strategies as st

from core.pacing import RateWindow, pauses


@given(st.lists(st.integers(0, 40), max_size=40), st.integers(1, 5))
def test_a_window_admits_exactly_its_limit_and_says_how_long_to_wait(gaps, limit):
    window, admitted, now = RateWindow(60), [], 0
    for gap in gaps:
        now += gap
        recent = [moment for moment in admitted if moment > now - 60]
        assert window.wait(limit, now) == (recent[0] + 60 - now if len(recent) == limit else 0)
        if len(recent) < limit:
            window.note(now)
            admitted.append(now)


def test_a_window_follows_a_lowered_limit_and_moments_that_come_out_of_order():
    window = RateWindow(60)
    for moment in (30, 10, 20):
        window.note(moment)
    assert [window.wait(limit, 30) for limit in (4, 3, 2, 1)] == [0, 40, 50, 60]
    window.take_back()
    assert [window.wait(limit, 30) for limit in (3, 2, 1)] == [0, 40, 50]


def test_pauses_double_up_to_the_longest():
    assert list(islice(pauses(0.25, 3), 6)) == [0.25, 0.5, 1, 2, 3, 3]
