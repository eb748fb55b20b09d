"""Reads a shell command and says what is in it. So far it knows only `rm -r` and `sudo`."""

from collections.abc import Iterator, Sequence

from approvals.actions import Effect, Finding, Site
from approvals.report import Part, Report
from approvals.rules import Rule
from approvals.shell.parser import parse
from approvals.shell.syntax import Command, Group, Malformed, Node, Pipeline, TooComplex, Word


def classify(command: str, site: Site, extra: Sequence[Rule] = ()) -> Report:
    try:
        parts = tuple(_parts(parse(command), site))
    except (Malformed, TooComplex) as error:
        refusal = Finding("malformed executable payload", Effect.BLOCK, str(error), command)
        return Report(command, (), (refusal,))
    host = site.has_host and any(part.forms[0][0] in ("sudo", "systemctl") for part in parts)
    findings = tuple(finding for part in parts for finding in part.findings)
    return Report(command, parts, findings, "it manages this machine" if host else "")


def _parts(nodes: Sequence[Node], site: Site) -> Iterator[Part]:
    for node in nodes:
        if isinstance(node, Pipeline | Group):
            yield from _parts(node.stages if isinstance(node, Pipeline) else node.body, site)
        elif isinstance(node, Command) and node.words:
            expanded = [word for word in node.words if isinstance(word, Word)]
            for word in expanded:
                yield from _parts(word.inner, site)
            forms = [tuple(map(str, node.words))]
            while forms[-1][0] in ("sudo", "env") and forms[-1][1:]:
                forms.append(forms[-1][1:])
            words, findings = forms[-1], []
            if words[0] == "rm" and any(word[:1] == "-" and "r" in word for word in words):
                effect = Effect.BLOCK if "/" in words else Effect.ASK
                out = any(w[:1] in "/~$" and not w.startswith(site.writable) for w in words)
                why = "deletes a folder and everything in it"
                findings.append(Finding("recursive delete", effect, why, node.text, True, out))
            plain = not (expanded or node.assignments or node.redirects)
            yield Part(tuple(forms), node.text, tuple(findings), plain)
