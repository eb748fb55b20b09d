"""Verdicts. Commands here are classified, never run."""

import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from approvals.actions import Site
from approvals.classifier.classify import classify, read
from approvals.classifier.shell.syntax import MAX_DEPTH, MAX_LENGTH, MAX_PROGRAMS

WORK = "/home/ana/work"
SITE = Site(WORK, "/home/ana", ("/home/ana/.gatehouse",), (WORK, "/tmp"))
ORDER = ("allow", "ask", "block")


def cases(label):
    text = (Path(__file__).parent / "commands" / f"{label}.txt").read_text("utf-8")
    return [line.replace("⏎", "\n") for line in text.splitlines()[1:]]


def keys(command, site=SITE):
    return [finding.rule for finding in classify(command, site).findings]


def verdict(command, site=SITE):
    effects = [finding.effect.value for finding in read(command, site).findings]
    return max(effects, key=ORDER.index, default="allow")


@pytest.mark.parametrize("label", ORDER)
def test_each_listed_command_gets_its_verdict(label):
    assert {line: keys(line) for line in cases(label) if verdict(line) != label} == {}


def test_wiping_the_system_is_the_first_reason_given():
    assert keys("rm -r /")[0] == "recursive delete of root, system or home folder"


FLAGGED = [
    c for c in cases("ask") + cases("block") if "malformed executable payload" not in keys(c)
]
WRAPPERS = [
    *(f"{before}@\n{after}".replace for before, after in [
        ("true; ", ""), ("a | b | c\n", "d && e"), ("false || ", ""), ("( ", ")"), ("{ ", "} 2>&1"),
        ("if a; then ", "fi"), ("while a; do ", "done &"), ('echo "$( ', ')"'), ("cat <( ", ")"),
        ("case a in b) ", ";; esac"), ("outer() { ", "}"), ("cat <<Z\nit's\nZ\n", ""),
    ]),
]  # fmt: skip
SHELLS = ["sh -c", "eval", "sudo -u a nice -n 1 bash -lc", "env -S 'sh -c'", "bash <<<", "watch"]


@given(st.sampled_from(FLAGGED), st.lists(st.sampled_from(WRAPPERS + SHELLS), max_size=3))
def test_wrapping_or_chaining_never_lowers_a_verdict(command, wrappers):
    wrapped = command
    for wrap in wrappers:
        wrapped = f"{wrap} {shlex.quote(wrapped)}" if isinstance(wrap, str) else wrap("@", wrapped)
    assert ORDER.index(verdict(wrapped)) >= ORDER.index(verdict(command))


# Quoted, `coproc` is no longer a keyword.
SIMPLE = [c for c in FLAGGED if re.fullmatch(r"(?!coproc)[\w ./-]+", c, re.ASCII)]


@pytest.mark.parametrize(
    "form",
    [
        'for v in a WORD b; do BEFORE "$v" AFTER; done',
        "v=WORD; if a; then v=b; fi; BEFORE $v AFTER",
        'BEFORE "${v:-WORD}" AFTER',
        'v=(WORD); BEFORE "${v[@]}" AFTER',
    ],
)
def test_a_word_in_a_variable_never_lowers_a_verdict(form):
    for command in SIMPLE:
        words, least = command.split(), ORDER.index(verdict(command))
        # The keyword `time` takes no option from a variable.
        for at in range(2 * (words[0] == "time"), len(words)):
            parts = {"BEFORE": words[:at], "WORD": [words[at]], "AFTER": words[at + 1 :]}
            changed = re.sub("|".join(parts), lambda name, p=parts: " ".join(p[name[0]]), form)
            assert ORDER.index(verdict(changed)) >= least, changed


@pytest.mark.parametrize(
    "form",
    [
        "for v in a b; do @; done",
        "v=$(dirname a); @",
        "printf 'a\\nb\\n' | xargs -I{} @",
        "parallel @ ::: a b",
        "find a b -exec @ \\;",
        "find a b | xargs -I{} @",
        "find a b | while read v; do @; done",
    ],
)
@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("git -C $v clean -fd", "ask"),
        ("kubectl -n $v delete pods --all", "ask"),
        ("aws --region $v ec2 terminate-instances", "ask"),
        ("ssh $v rm -rf /", "block"),
        ("sudo -u $v rm -rf /", "block"),
        ("git -C $v status", "allow"),
        ("ssh $v uptime", "allow"),
    ],
)
def test_several_values_do_not_shift_the_words_after_them(form, command, expected):
    if "{}" in form or "parallel" in form or "-exec" in form:
        command = command.replace("$v", "{}")
    assert verdict(form.replace("@", command)) == expected


@pytest.mark.parametrize("bundle", ["$OPTIONS", '"${all[@]}"', "$FLAGS ${V:+-v}"])
def test_unknown_options_never_lower_a_verdict(bundle):
    for command in SIMPLE:
        program, _, rest = command.partition(" ")
        changed = [f"{bundle} {command}"]
        if program not in ("time", "cp"):  # A keyword; a program whose operands are all files.
            changed.append(f"{program} {bundle} {rest}")
        for each in changed:
            assert ORDER.index(verdict(each)) >= ORDER.index(verdict(command)), each


@pytest.mark.parametrize("step", ["a+=(b); ", 'a+="one more line"; '])
def test_hundreds_of_appends_are_ordinary(step):
    assert verdict(step * 500) == "allow"


def test_a_long_loop_is_read_to_its_last_value():
    values = " ".join(f"file{number}" for number in range(1000))
    assert verdict(f'for f in {values}; do sort "$f" > "$f.new"; done') == "allow"
    assert verdict(f'for f in {values} /etc/hosts; do date > "$f"; done') == "ask"


@given(st.sampled_from(SIMPLE), st.randoms(use_true_random=False))
def test_quoting_never_changes_a_verdict(command, chance):
    styles = ("{}", "'{}'", '"{}"', "\\{}", "{}\\\n", "$'{}'", "{}''")
    quoted = "".join(ch if ch == " " else chance.choice(styles).format(ch) for ch in command)
    assert verdict(quoted) == verdict(command)


@given(st.sampled_from(FLAGGED))
def test_a_quoted_mention_is_data(command):
    assert verdict(f"echo {shlex.quote(command)} > notes.txt") == "allow"


@given(st.text("ab '\"`\\$(){}[]<>|&;#*~=/-\n", max_size=30))
def test_any_text_gets_a_verdict_without_a_fault(text):
    assert verdict(text) in ORDER


@pytest.mark.parametrize("hidden", ["\x1b[2K", "\r", "\u202e", "\u200b", "\x08"])
def test_a_character_that_hides_text_asks(hidden):
    assert keys(f"echo a{hidden}b") == ["terminal escape or hidden character"]


@pytest.mark.parametrize(
    "command",
    [
        "a" * (MAX_LENGTH + 1),
        "$(" * 10_000 + "a" + ")" * 10_000,
        "${a:-" * 10_000,
        "( " * (MAX_DEPTH + 1) + "a" + " )" * (MAX_DEPTH + 1),
        "sudo " * 1000 + "a",
        "eval " * 1000 + "a",
        "a;" * (MAX_PROGRAMS + 2),
        f"a=({'b ' * 100}); c " + '"${a[@]}" ' * 20_000,
    ],
    ids=lambda command: command[:8],
)
def test_past_a_limit_a_command_is_refused(command):
    assert keys(command) == ["command parser limit exceeded"]


@pytest.mark.parametrize(
    "command",
    [
        "".join(f"f{n}() {{ {f'f{n - 1}; ' * 9} }}; " for n in range(6)),
        "f() { " + "[[ a ]]; " * 500 + "}; " + "f; " * 500,
        f"for f in {' '.join(map(str, range(200)))}; do {'a $f; ' * 60} done; ",
    ],
    ids=lambda command: command[:8],
)
def test_too_many_values_or_calls_ask_and_the_rest_is_still_read(command):
    assert keys(command + "rm -r a") == ["command could not be read", "recursive delete"]


@pytest.mark.parametrize("joint", [";", "&&", "|"])
def test_the_last_of_thousands_of_commands_is_still_read(joint):
    assert keys(f"a {joint} " * 3000 + "rm -r b") == ["recursive delete"]


@pytest.mark.parametrize(
    ("command", "reaches_out"),
    [
        ("rm -r build", False),
        (f"echo x >> {WORK}/marker && rm -r {WORK}/victim", False),
        ("cd a && rm -r ../b", False),
        ("rm -r ../b", True),
        ("cd /srv; rm -r a", True),
        ("if a; then cd /srv; fi; rm -r a", True),
        ("cd $x && rm -r a", True),
        ("x=a; read x; cd $x; rm -r b", True),
        ("rm -r $x", True),
        ("rm -r a/$x", True),
        ("ssh a rm -r build", True),
    ],
)
def test_a_delete_reaches_out_unless_it_is_known_to_stay_inside(command, reaches_out):
    (finding,) = classify(command, SITE).findings
    assert (finding.rule, finding.destructive) == ("recursive delete", True)
    assert finding.reaches_out == reaches_out


def test_the_deeper_of_workspace_and_gateway_folder_decides():
    inside = Site("/srv/g/work", "/home/ana", ("/srv/g",), ("/srv/g/work",))
    assert verdict("touch a", inside) == "allow"
    assert verdict("touch ../config.yaml", inside) == "block"
    around = Site("/srv", "/home/ana", ("/srv/g",), ("/srv",))
    assert verdict("touch g/config.yaml", around) == "block"
    assert verdict("rm -r *", around) == "block"
    assert verdict("pytest g", around) == "allow"
    assert verdict("pytest /srv/g", inside) == "block"


def test_parts_give_every_command_behind_every_launcher():
    parts = classify("sudo env A=1 ls -l 2>&1 | wc $(sh -c 'id -u')", SITE).parts
    assert [part.forms[-1] for part in parts] == [
        ("ls", "-l"),
        ("wc", "$(sh -c 'id -u')"),
        ("sh", "-c", "id -u"),
        ("id", "-u"),
    ]
    assert [form[0] for form in parts[0].forms] == ["sudo", "env", "ls"]
    assert [part.plain for part in parts] == [True, False, True, True]
