"""The request's state table, for every pair of states. `make mutants` checks this test."""

from approvals.requests.request import State, may_move


def test_a_request_makes_these_moves_and_no_others():
    moves = {was.value: {to.value for to in State if may_move(was, to)} for was in State}
    assert moves == {
        "pending": {"approved", "denied", "expired", "cancelled", "undeliverable"},
        "approved": {"claimed", "expired", "cancelled"},
        "claimed": set(),
        "denied": set(),
        "expired": set(),
        "cancelled": set(),
        "undeliverable": set(),
    }
