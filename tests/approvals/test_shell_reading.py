"""Where a bash parser can lose a command, or invent one. `m` stands for the command."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from approvals.actions import Site
from approvals.classifier.classify import classify
from tests.support import program

SITE = Site("/work", "/home/ana", writable=("/work",))

RUNS_M = [
    "a | b | c\nm x && d",
    "a x\n\\m y",
    "cat <<EOF\n`m`\nEOF",
    "cat <<EOF\n  $(m)\nEOF",
    "cat <<EOF\nEO\\\nF\nm",
    "cat <<-EOF\n\tEOF\nm",
    "a `b` `m`",
    "a `b \\`m\\``",
    "a ${x:-`m`}",
    "a ${x#$(m)}",
    "a \"${x:-'$(m)'}\"",
    'a "$\\\n(m)"',
    "a \\ #x; m",
    "a # \\\nm",
    "time m",
    "coproc m",
    "coproc N { m; }",
    "[ 2 -lt 3 ]\nm >f\n[ ]",
    "cat <<EOF; m\nx\nEOF",
    "cat <<A <<B\nx\nA\ny\nB\nm",
    "cat <<E'O'F\nx\nEOF\nm",
    "cat <<EOF\nEOFx\nEOF\nm",
    "a $(cat <<EOF\nx\nEOF\n); m",
    "a $'x\\\\'; m 'y'",
    "( ( m ) )",
    "((m) )",
    "a $((m) )",
    "a $((1 << 2))\nm",
    "x[1<<2]=y\nm",
    "x['$(m)']=1",
    "a $(case x in y) m;; esac)",
    "f() if m; then a; fi",
    "for x do m; done",
    "for x in a; { m; }",
    "for ((;;)) { { a; }; m; } >f",
    "select x in a\n{\nfor y; { m; }\n}",
    "if (a) then m; fi",
    "2>&1>f m",
]
ONLY_MENTIONS_M = [
    "cat <<EOF\n EOF\nm\nEOF",
    "cat <<'EOF'\n$(m)\nEOF",
    "a ${x:-'$(m)'}",
    "a \\\nm",
    "a > f m",
    "case m in m) a;; esac",
]
MALFORMED = ["a ;; b", "{ }", "if a; then fi", "a | | b", "(a) b", "a (b)", "& a", "a >", "f() a"]
MALFORMED += ["for x in a; { b; done", "for x in a; do b; }", "for x in a; { }", "a 'b\\"]
MALFORMED += ["a $(cat <<E); b '"]
UNCLEAR = ["a $(cat <<E)\nx\nE\nm", "m $(cat <<E)\nit's\nE", "{ m; }\\"]


def programs(command):
    report = classify(command, SITE)
    assert not report.findings
    return [form[0] for part in report.parts for form in part.forms]


@pytest.mark.parametrize("command", RUNS_M)
def test_no_command_is_lost(command):
    assert "m" in programs(command)


@pytest.mark.parametrize("command", UNCLEAR)
def test_valid_bash_with_two_readings_asks_and_is_still_judged(command):
    report = classify(command, SITE)
    assert [finding.effect.value for finding in report.findings] == ["ask"]
    assert "m" in [form[0] for part in report.parts for form in part.forms]


@pytest.mark.parametrize("command", ONLY_MENTIONS_M)
def test_text_is_not_taken_for_a_command(command):
    assert "m" not in programs(command)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("m\\\nn", ("mn",)),
        ("a -x\\\ny", ("a", "-xy")),
        ("a > f -x y", ("a", "-x", "y")),
        ("a $A/$B/*.trc", ("a", "$A/$B/*.trc")),
        ("a /home/`whoami`/x", ("a", "/home/`whoami`/x")),
        ("a $'\\x41\\n' \"\\a\\$\"", ("a", "A\n", "\\a$")),
    ],
)
def test_words_are_those_that_bash_would_see(command, words):
    assert classify(command, SITE).parts[0].forms[0] == words


@pytest.mark.parametrize("command", RUNS_M + ONLY_MENTIONS_M + MALFORMED + UNCLEAR)
def test_malformed_means_that_bash_rejects_it(command):
    referee = subprocess.run([program("bash"), "-n"], input=command.encode(), capture_output=True)
    keys = [finding.rule for finding in classify(command, SITE).findings]
    assert (keys == ["malformed executable payload"]) == bool(referee.returncode)


WORDS = "rm -r a=b ~ /etc/a time ! if then export coproc function in : @ % + , . eval 1 é | #"


@given(st.lists(st.sampled_from(WORDS.split()), min_size=1, max_size=5).map(" ".join))
def test_the_short_cuts_for_plain_words_and_pipelines_read_as_the_grammar_does(text):
    short, full = classify(text, SITE), classify(f"{text}\n\ntrue", SITE)
    if not text.partition("#")[0].strip().endswith("|"):  # That would take `true` as its end.
        assert [each.rule for each in short.findings] == [each.rule for each in full.findings]
        assert short.parts == full.parts[: len(short.parts)]
