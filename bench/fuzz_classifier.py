"""Feeds the classifier mangled commands, looking for a crash or a slow answer.

    python bench/fuzz_classifier.py [--seconds 600] [--seed 1] [--referee 50]

One input in `--referee` also goes to `bash -n`, which reads it and runs nothing.
"""

import argparse
import faulthandler
import random
import subprocess
import sys
import time
from collections import Counter

from approvals.actions import Site
from approvals.classifier.classify import read
from approvals.classifier.rules import BUILT_IN
from approvals.classifier.shell.outline import parse
from approvals.classifier.shell.syntax import Malformed, TooComplex

SITE = Site("/home/ana/work", "/home/ana", writable=("/home/ana/work",), hidden=("/run",))
SEEDS = [line for rule in BUILT_IN for line in rule.catches + rule.spares]
SHAPES = [
    *("@; @", "@ | @", "@ && @ &", "(@)", "{ @; } > a", "f() { @; }; f", "x=$(@); $x", "`@`"),
    *("if @; then @; fi", "for x in a {b,c}; do @; done", "case $x in a) @;; esac", "a ${x:-@}"),
    *("sh -c '@'", 'eval "@"', "env -S '@'", "ssh a @", "ls | xargs -I{} @", "cat <<E\n@\nE"),
    *("find . -exec @ {} \\;", "docker exec a @", "echo '@' | sh", "sudo -u a @", "python -m @"),
    *('g() { local x=$1; shift; "$@" ${x:-/} "${2%/}"; }; g @', 'a=(@); a+=("$x"); "${a[@]}" $a'),
    *("set -- @; for x; do @ $x ${x:+-f}; done", "while read x y; do @ $y; done <<< '@'"),
    *("$x @ $OPTS", ': "${x:=@}"; x+=a; @ > $x', "parallel @ ::: a b ::: $x", "mapfile a < <(@)"),
]
NOISE = [*"'\"`\\$(){}[]<>|&;#*?~=/-! \n\t\0é", "$(", "${", "$((", "<<", "\\\n", "--", "''", "$'"]
SLOW_SECONDS = 2.0


def mangled(chance: random.Random) -> str:
    text = chance.choice(SEEDS)
    for _ in range(chance.randrange(4)):
        text = chance.choice(SHAPES).replace("@", text, 1).replace("@", chance.choice(SEEDS))
    for _ in range(chance.randrange(4)):
        start = chance.randrange(len(text) + 1)
        end = start + chance.choice((0, 0, 1, 3, 9))
        repeated = text[start:end] * (chance.choice((40, 3000)) if chance.random() < 0.02 else 2)
        text = text[:start] + chance.choice([*NOISE, *["", repeated] * 8]) + text[end:]
    return text


def compare_with_bash(text: str) -> str:
    bash = subprocess.run(["bash", "-n"], input=text.encode(), capture_output=True, env={})
    valid = bash.returncode == 0 and b"error" not in bash.stderr
    try:
        parse(text)
    except Malformed:
        return "refused, but valid" if valid else "agrees with bash"
    return "agrees with bash" if valid else "read, but invalid"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--referee", type=int, default=50)
    settings = parser.parse_args()
    chance, counts = random.Random(settings.seed), Counter[str]()
    end = time.monotonic() + settings.seconds
    while time.monotonic() < end:
        text, start, outcome = mangled(chance), time.process_time(), ""
        faulthandler.dump_traceback_later(120, exit=True)
        counts["inputs"] += 1
        try:
            read(text, SITE)
            if counts["inputs"] % settings.referee == 0 and "\0" not in text:
                outcome = compare_with_bash(text)
        except TooComplex:
            counts["over a limit"] += 1
        except Exception as error:
            outcome = f"FAULT {error!r}"
        if time.process_time() - start > SLOW_SECONDS:
            outcome = "FAULT slow"
        if outcome:
            counts[outcome] += 1
        if outcome not in ("", "agrees with bash") and counts[outcome] <= 12:
            print(outcome, repr(text[:200]), flush=True)
    print(dict(counts))
    return int(any(name.startswith("FAULT") for name in counts))


if __name__ == "__main__":
    sys.exit(main())
