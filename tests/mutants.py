"""`make mutants`: change the code that decides, one place at a time, and expect its table to fail.

mutmut does the work, in a temporary copy. By itself it neither deletes a condition nor touches an
entry of a table, so three operators for that are added here.
"""

import json
import os
import shutil
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

import libcst as cst

ROOT = Path(__file__).parents[1]
PACKAGES = ["approvals", "core", "gateway", "pairing"]
#: Each file, with a pattern for the functions to mutate.
TARGETS = {
    "approvals/decision.py": "*",
    "approvals/classifier/quorum.py": "quorum_of",
    "approvals/requests/request.py": "may_move",
    "gateway/access/authorization.py": "_is_user_authorized",
}
TABLES = [
    "tests/approvals/test_decision.py",
    "tests/approvals/test_request_states.py",
    "tests/gateway/test_authorization_table.py",
]
#: A mutant that cannot behave otherwise: its changed line, and why.
EQUIVALENT = {}
#: A member of one of these enums is changed into the first of its pair that differs from it.
OTHER_MEMBERS = {
    "Choice": ("ONCE", "DENY"),
    "Effect": ("ALLOW", "ASK"),
    "Kind": ("CONFIRM", "READ"),
    "Place": ("HOST", "SANDBOX"),
    "Role": ("OWNER", "USER"),
    "State": ("APPROVED", "DENIED"),
    "Surface": ("CHAT", "CRON"),
}
SETTINGS = f"""
[tool.mutmut]
source_paths = {json.dumps(PACKAGES)}
only_mutate = {json.dumps(list(TARGETS))}
pytest_add_cli_args = ["--import-mode=importlib", "--assert=plain", "--tb=no", "-pno:cacheprovider"]
disable_mutation_types = ["string.lower", "string.upper"]  # Every string is mutated once already.
timeout_constant = 20.0
"""


def delete_a_condition(node):
    if isinstance(node, cst.BooleanOperation):
        for kept in (node.left, node.right):
            yield kept.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
    elif isinstance(node, cst.If):
        yield from (node.with_changes(test=cst.Name(value)) for value in ("True", "False"))


def delete_an_entry(node):
    if isinstance(node, cst.Tuple | cst.Set | cst.Dict) and len(node.elements) > 1:
        for gone in node.elements:
            yield node.with_changes(elements=[each for each in node.elements if each is not gone])


def name_another_member(node):
    if isinstance(node.value, cst.Name) and (members := OTHER_MEMBERS.get(node.value.value)):
        other = next(each for each in members if each != node.attr.value)
        yield node.with_changes(attr=cst.Name(other))


def run_mutmut():
    """Returns each mutant's name with its fate. mutmut reads its settings as it is imported."""
    from mutmut.__main__ import cli
    from mutmut.mutation.mutators import mutation_operators
    from mutmut.stats import status_by_exit_code

    mutation_operators += [
        (cst.CSTNode, "operator", delete_a_condition),
        (cst.CSTNode, "operator", delete_an_entry),
        (cst.Attribute, "name", name_another_member),
    ]
    patterns = {
        path: f"{path.removesuffix('.py').replace('/', '.')}.x_{functions}__mutmut_*"
        for path, functions in TARGETS.items()
    }
    cli(["run", "--max-children", "2", *patterns.values()], standalone_mode=False)
    for path, pattern in patterns.items():
        codes = json.loads(Path(f"mutants/{path}.meta").read_text())["exit_code_by_key"]
        names = [name for name in codes if fnmatch(name, pattern)]
        if not names:
            sys.exit(f"Nothing in {path} was mutated. Correct TARGETS.")
        yield from ((name, status_by_exit_code[codes[name]]) for name in names)


def judge(fates):
    """Prints each mutant that was not killed. Returns whether all of those are equivalent."""
    from mutmut.mutation.diff_apply import get_diff_for_mutant

    faults, equivalent = 0, []
    for name, fate in fates.items():
        if fate == "killed":
            continue
        diff = get_diff_for_mutant(name).splitlines()[2:]
        changed = " ".join(line[1:].strip() for line in diff if line.startswith("+"))
        if fate == "survived" and changed in EQUIVALENT:
            equivalent.append(changed)
        else:
            faults += 1
            print(f"{name}: {fate}", *(line for line in diff if line[:1] in "+-"), sep="\n")
    for line in EQUIVALENT.keys() - equivalent:
        faults += 1
        print(f"No such mutant survives, so take it out of EQUIVALENT: {line}")
    killed = list(fates.values()).count("killed")
    print(f"{len(fates)} mutants: {killed} killed, {len(equivalent)} equivalent, {faults} faults")
    return not faults


def main():
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for package in PACKAGES:
            shutil.copytree(ROOT / package, package, ignore=shutil.ignore_patterns("__pycache__"))
        Path("tests").mkdir()
        for table in TABLES:
            shutil.copy(ROOT / table, "tests")
        Path("pyproject.toml").write_text(SETTINGS)
        sys.exit(not judge(dict(run_mutmut())))


if __name__ == "__main__":
    main()
