"""What a Compose file names in turn."""

import pytest

from sandbox.relays.compose_files import Included, Named, named, variables


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("services: {a: {env_file: !override [a, {path: b}]}}", Named(files=["a", "b"])),
        ("x: &x {label_file: a}\nservices: {a: {<<: *x}}", Named(files=["a"])),
        ("services: {a: &a {<<: *a, env_file: a}}", Named()),
        ("secrets: {a: {file: $A/x}}\nconfigs: {b: {file: '${B:-c}'}}", Named(files=["a/x", "c"])),
        ("services: {a: {build: {dockerfile: D}}}", Named(builds=[".", "./D"])),
        (
            "services: {a: {build: {context: a, additional_contexts: [b=../c]}}}",
            Named(builds=["a", "../c"]),
        ),
        ("services: {a: {extends: {file: a}}, b: {extends: a}}", Named(extended=["a"])),
        (
            "include: [a, {path: [b, c], project_directory: d, env_file: e}]",
            Named(included=[Included(["a"]), Included(["b", "c"], "d", ["e"])]),
        ),
        ("services: {a: {volumes: ['./data:/data']}}", Named()),
        ("services: [", Named()),
    ],
)
def test_the_paths_are_found_in_each_way_of_writing_them(text, expected):
    assert named(text, {"A": "a", "B": ""}) == expected


def test_variables_are_read_as_compose_reads_them():
    text = "# note\nexport A=a # why\nB=\"${A}/b\"\nC='$A'\nD=\nE=e\r\n"
    assert variables(text) == {"A": "a", "B": "a/b", "C": "$A", "D": "", "E": "e"}
