from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.services.cron.schedule import JobError, parse

BERLIN = "Europe/Berlin"


def at(text):
    return datetime.fromisoformat(text).timestamp()


def times(text, start, count, zone=BERLIN):
    moment, found = at(start), []
    schedule = parse(text, zone, moment)
    while len(found) < count and (moment := schedule.after(moment)):
        found.append(datetime.fromtimestamp(moment, ZoneInfo(BERLIN)).strftime("%d %H:%M%z")[:-2])
    return found


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("30m", ["01 12:30+02"]),
        ("In  1h 30 min", ["01 13:30+02"]),
        ("2030-07-02 09:00", ["02 09:00+02"]),
        ("2030-07-02T09:00:00Z", ["02 11:00+02"]),
        ("every 1.5 hours", ["01 13:30+02", "01 15:00+02"]),
        ("every day", ["02 12:00+02", "03 12:00+02"]),
        ("0 9 * * fri-sat", ["05 09:00+02", "06 09:00+02"]),
        ("@daily", ["02 00:00+02", "03 00:00+02"]),
    ],
)
def test_each_form_means_what_it_says(text, expected):
    assert times(text, "2030-07-01T12:00+02:00", 2) == expected


def test_a_time_that_the_clocks_skip_runs_straight_afterwards():
    assert times("30 2 * * *", "2030-03-30T12:00+01:00", 2) == ["31 03:00+02", "01 02:30+02"]


def test_a_time_that_the_clocks_repeat_runs_once():
    assert times("30 2 * * *", "2030-10-26T12:00+02:00", 2) == ["27 02:30+02", "28 02:30+01"]
    assert times("30 2 * * *", "2030-10-27T02:10+01:00", 1) == ["28 02:30+01"]
    assert times("30 * * * *", "2030-10-27T02:10+02:00", 2) == ["27 02:30+02", "27 02:30+01"]


def test_the_machines_zone_keeps_its_daylight_saving(monkeypatch):
    monkeypatch.setenv("TZ", BERLIN)
    assert times("0 9 * * *", "2030-03-30T08:00+01:00", 2, "") == ["30 09:00+01", "31 09:00+02"]


@pytest.mark.parametrize(
    ("text", "zone", "cause"),
    [
        ("", "", "not a schedule"),
        ("every 5s", "", "one minute"),
        ("every blue moon", "", "not a length of time"),
        ("61 * * * *", "", "Bad minute"),
        ("0 0 30 2 *", "", "Bad day"),
        ("* * * * * *", "", "five fields"),
        ("in " + "9" * 150 + "d", "", "50 years"),
        ("9999-12-31", "", "50 years"),
        ("1h", "../../etc/passwd", "not a time zone"),
        ("1h", "Europe", "not a time zone"),
    ],
)
def test_a_bad_schedule_names_its_fault(text, zone, cause):
    with pytest.raises(JobError, match=cause):
        parse(text, zone, at("2030-01-01T00:00Z"))


FIELDS = st.sampled_from(["*", "*/7", "0", "2", "1-3", "L", "5#2", "²", "1/0", "-", "2,30"])


@given(
    st.one_of(st.text(max_size=20), st.lists(FIELDS, min_size=5, max_size=5).map(" ".join)),
    st.sampled_from([BERLIN, "Australia/Lord_Howe", "America/Santiago", "UTC"]),
    st.floats(at("2030-01-01T00:00Z"), at("2031-01-01T00:00Z")),
)
def test_any_text_is_refused_or_leads_forward_and_reads_back(text, zone, now):
    try:
        schedule = parse(text, zone, now)
    except JobError:
        return
    assert (schedule.after(now) or now + 1) > now
    assert parse(schedule.text, zone, now).text == schedule.text
