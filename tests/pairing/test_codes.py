import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from core import audit
from core.database import transaction
from core.people import Person
from pairing import codes
from pairing.errors import AlreadyDecided, ExpiredCode, LockedOut, WrongCode

NOW, HOUR, DAY = 1_000_000, 3600, 86_400


@pytest.fixture
def db(home):
    with transaction(home) as db:
        yield db


def stranger(number=1, platform="telegram"):
    return Person(platform, str(number), "Stranger")


def approve(db, typed, now=NOW, platform="telegram", **more):
    return codes.approve(db, platform, typed, by="terminal:root", now=now, **more)


def pair(db, number, **more):
    return approve(db, codes.request(db, stranger(number), NOW).code, **more)


@pytest.mark.parametrize(
    "typed",
    [
        lambda offer: offer.code,
        lambda offer: offer.code.lower(),
        lambda offer: f" {offer.code[:4]}-{offer.code[4:].lower()}\n",
        lambda offer: f"`{offer.code[:4]}\u00a0\u2013 {offer.code[4:]}\u200b`.",
        lambda offer: offer.request_id,
        lambda offer: offer.request_id.upper(),
    ],
)
def test_a_code_pairs_once_however_it_is_typed(db, typed):
    offer = codes.request(db, stranger(), NOW)
    assert re.fullmatch("[A-HJ-NP-Z2-9]{8}", offer.code)
    assert not codes.is_paired(db, stranger())
    assert approve(db, typed(offer)).person == stranger()
    assert codes.is_paired(db, stranger())
    assert not codes.is_paired(db, stranger(platform="discord"))
    with pytest.raises(AlreadyDecided):
        approve(db, typed(offer))


def test_a_code_is_never_stored_or_shown_in_clear(db):
    offer = codes.request(db, stranger(), NOW)
    with pytest.raises(WrongCode) as caught:
        approve(db, offer.code, platform="discord")
    approve(db, offer.code)
    assert offer.code not in f"{list(db.iterdump())}{offer}{caught.value}".upper()
    assert [e.outcome for e in audit.stream(db)] == ["requested", "failed", "approved"]


def test_a_code_lasts_an_hour(db):
    first, second = (codes.request(db, stranger(number), NOW) for number in (1, 2))
    approve(db, first.code, NOW + HOUR - 1)
    for _ in range(6):  # An expired code is not a guess, so it brings no lockout.
        with pytest.raises(ExpiredCode):
            approve(db, second.code, NOW + HOUR)
    assert codes.pending(db, NOW + HOUR) == []


def test_one_request_in_ten_minutes_and_the_earlier_code_still_works(db):
    first = codes.request(db, stranger(), NOW)
    assert codes.request(db, stranger(), NOW + 599) is None
    second = codes.request(db, stranger(), NOW + 600)
    approve(db, first.code, NOW + 601)
    codes.revoke(db, "telegram", "1", by="x", now=NOW + 602)
    with pytest.raises(AlreadyDecided):
        approve(db, second.code, NOW + 603)


def test_one_person_cannot_hold_every_place(db):
    for wait in (0, 600, 1200):
        assert codes.request(db, stranger(), NOW + wait)
    later = [bool(codes.request(db, stranger(number), NOW + 1300)) for number in (2, 3, 4)]
    assert later == [True, True, False]
    assert [each.user_id for each in codes.pending(db, NOW + 1300)] == ["1", "2", "3"]
    assert codes.request(db, stranger(4, "discord"), NOW + 1300)


async def test_five_wrong_codes_lock_out_good_ones_for_an_hour(store):
    offer = await store.write(codes.request, stranger(), NOW)
    for _ in range(5):
        error = await store.write(codes.attempt, "telegram", "AAAAAAAA", by="x", now=NOW)
        assert isinstance(error, WrongCode)
    for typed in (offer.code, offer.request_id):
        with pytest.raises(LockedOut):
            await store.write(approve, typed)
    assert not store.peek(codes.may_request, stranger(2), NOW + HOUR - 1)
    assert store.peek(codes.may_request, stranger(2, "slack"), NOW)
    offer = await store.write(codes.request, stranger(2), NOW + HOUR)
    assert (await store.write(approve, offer.code, NOW + HOUR)).user_id == "2"


def test_a_good_code_resets_the_count_of_wrong_ones(db):
    for number in (1, 2):
        for _ in range(4):
            codes.attempt(db, "telegram", "", by="x", now=NOW)
        assert pair(db, number).user_id == str(number)


def test_only_the_first_person_ever_paired_can_be_the_owner(db):
    assert pair(db, 1, may_own=True).owner
    assert codes.revoke(db, "telegram", "1", by="x", now=NOW).owner
    assert not pair(db, 2, may_own=True).owner
    assert codes.paired_owner(db) is None


def test_ownership_passed_over_is_not_offered_again(db):
    assert not pair(db, 1, may_own=False).owner
    assert not pair(db, 2, may_own=True).owner


def test_a_rejected_person_waits_a_day_unless_cleared(db):
    offer = codes.request(db, stranger(), NOW)
    assert codes.reject(db, offer.request_id, by="x", now=NOW) == stranger()
    with pytest.raises(AlreadyDecided, match="rejected"):
        approve(db, offer.code)
    assert not codes.may_request(db, stranger(), NOW + DAY - 1)
    assert codes.may_request(db, stranger(), NOW + DAY)
    codes.clear_pending(db, by="x", now=NOW)
    assert codes.may_request(db, stranger(), NOW + 600)


def test_a_newcomer_is_welcomed_once(db):
    newcomer = pair(db, 1)
    assert codes.unwelcomed(db, ["slack"]) == []
    assert codes.unwelcomed(db, ["telegram"]) == [newcomer]
    codes.mark_welcomed(db, "telegram", "1")
    assert codes.unwelcomed(db, ["telegram"]) == []


@pytest.mark.parametrize(
    "person",
    [
        *map(stranger, (1087968824, 136817688, 777000, "", "9" * 400)),
        Person("slack", "B1", is_bot=True),
    ],
)
def test_anonymous_senders_and_bots_get_no_answer(db, person):
    assert codes.request(db, person, NOW) is None
    assert not codes.may_decline(db, person, NOW)


def test_a_stranger_is_declined_once_a_day(db):
    due = [codes.note_declined(db, stranger(), NOW + wait) for wait in (0, 1, DAY - 1, DAY)]
    assert due == [True, False, False, True]


def test_a_flood_writes_a_bounded_amount_and_old_rows_go(db):
    def flood(now, numbers):
        before = db.total_changes
        for number in numbers:
            codes.request(db, stranger(number), now)
            codes.note_declined(db, stranger(number), now)
        return db.total_changes - before

    assert flood(NOW, range(1, 300))
    assert flood(NOW, range(300, 600)) == 0
    assert flood(NOW + DAY, range(600, 900))
    assert db.execute("SELECT count(*) FROM pairing_requests").fetchone()[0] == 3
    assert db.execute("SELECT count(*) FROM pairing_declines").fetchone()[0] == codes.MAX_DECLINES


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(1, 5), st.integers(-300, 900)), min_size=10))
def test_never_more_than_three_codes_wait_even_if_the_clock_steps_back(db, moves):
    db.execute("DELETE FROM pairing_requests")
    now = NOW
    for number, wait in moves:
        now += wait
        expected = codes.may_request(db, stranger(number), now)
        assert bool(codes.request(db, stranger(number), now)) == expected
        assert not expected or len(codes.pending(db, now)) <= 3
