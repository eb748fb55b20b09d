from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core import host_patterns, hosts
from core.config.changes import compare
from core.config.source import load
from core.errors import ConfigError
from core.redaction import is_gateway_secret, mask


@pytest.mark.parametrize(
    ("entry", "host", "port", "allowed", "denied"),
    [
        ("github.com", "github.com", 443, True, True),
        ("GitHub.com.", "github.com", 80, True, True),
        ("github.com", "github.com", 22, False, True),
        ("github.com", "api.github.com", 443, False, False),
        ("github.com", "notgithub.com", 443, False, False),
        ("*.example.org", "a.b.example.org", 443, True, True),
        ("*.example.org", "example.org", 443, False, False),
        ("*.example.org", "badexample.org", 443, False, False),
        ("db.internal:5432", "db.internal", 5432, True, True),
        ("db.internal:5432", "db.internal", 443, False, False),
        ("db.internal:*", "db.internal", 9, True, True),
        ("*", "anything.test", 443, True, True),
        ("bücher.example", "xn--bcher-kva.example", 443, True, True),
        ("10.0.0.0/8:5432", "10.2.3.4", 5432, True, True),
        ("10.0.0.0/8", "11.0.0.1", 80, False, False),
        ("10.0.0.0/8", "10.example", 80, False, False),
        ("10.0.0.1", "::ffff:a00:1", 80, True, True),
        ("[fd00::1]:22", "fd00::1", 22, True, True),
        ("fd00::1", "fd00::1", 443, True, True),
    ],
)
def test_an_entry_covers_what_it_says(entry, host, port, allowed, denied):
    assert bool(host_patterns.allowing((entry,), host, port)) == allowed
    assert bool(host_patterns.denying((entry,), host, port)) == denied


@pytest.mark.parametrize(
    "entry", ["https://github.com", "github.com/me", "a.*.com", "*x.com", "a.com:0", "a b", "*.1"]
)
def test_a_faulty_entry_stops_the_start_and_is_named(home, entry):
    home.config.write_text(f"terminal:\n  denied_hosts: ['{entry}']\n")
    with pytest.raises(ConfigError, match=r"denied_hosts.*Write a host like") as caught:
        load(home)
    assert entry in str(caught.value)


@given(st.text("ab1.:*[]/%-é \n", max_size=16))
def test_any_text_is_an_entry_or_a_value_error(text):
    with suppress(ValueError):
        pattern = host_patterns.parse(text)
        assert bool(pattern.name) != bool(pattern.network)


def test_a_config_without_the_keys_has_an_open_network_and_opening_is_announced(home):
    released = load(home)
    assert released.terminal.network is True
    home.config.write_text("terminal:\n  network: ask\n")
    gated = load(home)
    assert gated.terminal.network == "ask"
    assert compare(gated, released).loosened
    assert not compare(released, gated).loosened


def test_a_secret_is_masked_and_given_to_no_child_whatever_its_name(home):
    home.config.write_text("terminal:\n  secrets:\n    SHOP: {hosts: [api.shop.test]}\n")
    home.env.write_text("SHOP=plain-words-only\nCOPY=x-plain-words-only\n")
    config = load(home)
    assert is_gateway_secret("SHOP", config) and is_gateway_secret("COPY", config)
    assert "plain" not in mask("it is plain-words-only", config)


@pytest.mark.parametrize("entry", ["{hosts: []}", "{hosts: ['*']}", "{hosts: [a.b], users: [ana]}"])
def test_a_secret_must_name_its_hosts_and_people(home, entry):
    home.config.write_text(f"terminal:\n  secrets:\n    SHOP: {entry}\n")
    with pytest.raises(ConfigError, match=r"terminal\.secrets\.SHOP"):
        load(home)


@pytest.mark.parametrize(
    "host",
    ["169.254.169.254", "::ffff:a9fe:a9fe", "fd00:ec2::254", "100.100.100.200", "metadata.goog"],
)
def test_metadata_services_are_known(host):
    assert hosts.is_metadata(host)
    assert not hosts.is_metadata("10.0.0.1")
