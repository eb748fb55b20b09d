import json
import os
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.files import edits, read
from agent.tools.base import ToolError
from core.config.schema import Config
from tests.harness import make_world
from tests.standins.model import KEY, Step
from tests.tool_support import begin, call, put

TOKEN = "ghp_" + "a1B2" * 9
PEM = "-----BEGIN PRIVATE KEY-----\n" + "MIIEvQ0A" * 8 + "\n" + "Zm9vYmFy" * 8 + "\n"
PEM += "-----END PRIVATE KEY-----\n"


async def test_a_file_is_written_read_patched_moved_and_deleted(world):
    assert "Created" in await call(world, "write_file", path="a/b.txt", content="one\ntwo\ntwo\n")
    assert await call(world, "read_file", path="a/b.txt") == "one\ntwo\ntwo\n"
    change = {"path": "a/b.txt", "old_string": "two", "new_string": r"\1 2"}
    assert "2 times" in await call(world, "patch", **change)
    await call(world, "patch", **change, replace_all=True)
    assert "not in the file" in await call(world, "patch", **change)
    await call(world, "patch", path="a/b.txt", old_string="", new_string="end\n")
    taken = put(world.workspace / "taken")
    assert "exists" in await call(world, "patch", path="a/b.txt", move_to="taken")
    await call(world, "patch", path="a/b.txt", move_to="c/d.txt")
    assert (world.workspace / "c/d.txt").read_text() == "one\n\\1 2\n\\1 2\nend\n"
    assert "Give one of" in await call(world, "patch", path="c/d.txt", old_string="one")
    await call(world, "patch", path="c/d.txt", delete=True)
    assert [path for path in world.workspace.rglob("*") if path.is_file()] == [taken]


@pytest.mark.parametrize("readable", [True, False])
def test_a_patch_changes_one_place_only_if_no_other_matches_even_in_part(readable):
    chance = random.Random(7)

    def draw(most):
        return "".join(chance.choices("aab\n\n", k=chance.randint(1, most)))

    for _ in range(3000):
        text, old, mark = draw(9), draw(4), chance.choice(["", "\ufeff"])
        places = [at for at in range(len(text)) if text.startswith(old, at)]
        if not readable:  # Then only whole lines count.
            ends = f"{text}\n"
            places = [at for at in places if f"\n{text}"[at] == "\n"]
            places = [at for at in places if "\n" in ends[at + len(old) - 1 : at + len(old) + 1]]
        change = edits.Edit("X", old), f"{mark}{text}".encode(), "file", readable, Config()
        if len(places) == 1:
            changed = f"{mark}{text[: places[0]]}X{text[places[0] + len(old) :]}"
            assert edits.apply(*change).decode() == changed
        else:
            with pytest.raises(ToolError, match=f"{len(places)} times" if places else "not in"):
                edits.apply(*change)


async def test_a_long_file_is_read_in_pages(world, monkeypatch):
    monkeypatch.setattr(read, "MAX_SHOWN_CHARACTERS", 22)
    put(world.workspace / "long", "".join(f"line {n}\n" for n in range(1, 10)) + "x" * 50)
    first = await call(world, "read_file", path="long")
    assert first == "line 1\nline 2\nline 3\n[Lines 1 to 3 of 10. Go on with offset 4.]"
    assert (await call(world, "read_file", path="long", offset=5, limit=1)).startswith("line 5\n[")
    assert "cut at 22" in await call(world, "read_file", path="long", offset=10)
    assert "only 10 lines" in await call(world, "read_file", path="long", offset=11)
    put(world.workspace / "image", b"\x89PNG\0\0\1\xff\xfe\xfd\xfc")
    assert "not a text file" in await call(world, "read_file", path="image")
    os.mkfifo(world.workspace / "pipe")
    assert "not a regular file" in await call(world, "read_file", path="pipe")


async def test_a_write_is_atomic_and_keeps_mode_encoding_and_line_ends(world):
    path = put(world.workspace / "run.ps1", "é = 1\r\nb = 2\r\n".encode("utf-16"))
    path.chmod(0o751)
    with path.open("rb") as reader:
        await call(world, "patch", path=path.name, old_string="1\nb", new_string="3\n\nc")
        assert reader.read() == "é = 1\r\nb = 2\r\n".encode("utf-16")
    assert path.read_bytes() == "é = 3\r\n\r\nc = 2\r\n".encode("utf-16")
    await call(world, "write_file", path=path.name, content="x\ny\n")
    assert path.read_bytes() == "x\r\ny\r\n".encode("utf-16")
    assert (path.stat().st_mode & 0o777, os.listdir(world.workspace)) == (0o751, [path.name])


@given(
    st.lists(st.tuples(st.text("abé ", min_size=2), st.sampled_from(["\n", "\r\n", "\r"]))),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"]),
)
def test_a_patch_changes_no_other_byte(lines, encoding):
    text = "".join(line + end for line, end in lines)
    edit = edits.Edit("THERE", "HERE")
    new = edits.apply(edit, f"{text}HERE{text}".encode(encoding), "f", True, Config())
    assert new == f"{text}THERE{text}".encode(encoding)


@given(*[st.lists(st.sampled_from("abcd")).map(lambda s: "".join(f"{c}\n" for c in s))] * 2)
def test_a_diff_is_the_whole_change(old, new):
    rest, result, at = old.splitlines(), [], 0
    for line in edits.diff(old, new).splitlines() if old != new else ():
        if line[0] == "@":
            result, at = result + rest[at : int(line.split()[2]) - 1], int(line.split()[2]) - 1
        result += [line[1:]] * (line[0] in " +")
        at += line[0] in " -"
    assert result + rest[at:] == new.splitlines()


async def test_a_character_that_the_encoding_lacks_is_refused(world):
    path = put(world.workspace / "old.txt", "café one\n".encode("cp1252"))
    assert "cp1252" in await call(world, "patch", path="old.txt", old_string="one", new_string="一")
    await call(world, "patch", path="old.txt", old_string="one", new_string="né")
    assert path.read_bytes() == "café né\n".encode("cp1252")


async def test_json_yaml_or_toml_that_would_not_parse_is_refused(world):
    for name, good, bad in (
        ("a.json", '{"a": 1}', '{"a": 1,}'),
        ("b.YML", "a: !Ref x\n---\nb: &b 1\nc: *b\n", "a: [1\n"),
        ("c.toml", "a = 1\n", "a = \n"),
    ):
        assert "Created" in await call(world, "write_file", path=name, content=good)
        assert "not be valid" in await call(
            world, "patch", path=name, old_string=good, new_string=bad
        )
        assert (world.workspace / name).read_text() == good
    assert "nested" in await call(world, "write_file", path="d.yaml", content="[" * 1000)
    put(world.workspace / "tsconfig.json", '// Comments are its dialect.\n{"a": 1}')
    assert "Changed" in await call(
        world, "patch", path="tsconfig.json", old_string="1", new_string="2"
    )


async def test_masked_values_are_not_written_over_the_real_ones(world):
    real = f"debug: false\nkey: {KEY}\ntoken: {TOKEN}\n{PEM}"
    path = put(world.workspace / "app.conf", real)
    seen = await call(world, "read_file", path="app.conf")
    assert KEY not in seen and TOKEN not in seen
    assert "Zm9v" not in await call(world, "read_file", path="app.conf", offset=6)
    content = seen.replace("false", "true")
    assert "real value" in await call(world, "write_file", path="app.conf", content=content)
    assert path.read_text() == real
    await call(world, "patch", path="app.conf", old_string="false", new_string="true")
    assert path.read_text() == real.replace("false", "true")
    assert "Created" in await call(
        world, "write_file", path="doc.md", content="Shown as [REDACTED]"
    )


async def test_search_finds_lines_and_names_but_no_part_of_a_secret(world, monkeypatch):
    put(world.workspace / "src/a.py", f"x = 1\r\nneedle = '{TOKEN}'\r\n{PEM}")
    put(world.workspace / "src/b.txt", "a needle é".encode("utf-16"))
    put(world.workspace / "node_modules/c.py", "needle")
    found = await call(world, "search_files", pattern="ne+dle")
    assert found == "src/a.py:2: needle = '[REDACTED]'\nsrc/b.txt:1: a needle é"
    assert "b.txt" not in await call(world, "search_files", pattern="needle", file_glob="**/*.py")
    assert await call(world, "search_files", pattern="*.txt", target="files") == "src/b.txt"
    assert await call(world, "search_files", pattern="./src/*.txt", target="files") == "src/b.txt"
    assert "once for each" in await call(world, "search_files", pattern="x", file_glob="*.{py,txt}")
    assert await call(world, "search_files", pattern="^x", path="src/a.py") == "a.py:1: x = 1"
    assert await call(world, "search_files", pattern="ghp_a1|Zm9v") == "Nothing found."
    assert "There are more" in await call(world, "search_files", pattern=".", limit=1)
    assert "not a regular expression" in await call(world, "search_files", pattern="(")
    monkeypatch.setattr(read, "SEARCH_SECONDS", 1)
    put(world.workspace / "slow", "a" * 60 + "!")
    assert "Stopped after 1 s" in await call(world, "search_files", pattern="(a+)+$")


async def test_a_key_keeps_its_lines_and_hides_no_others(world):
    world.home.env.write_text('MY_SECRET="first-half\nsecond-half"\n')
    mention = 'if "BEGIN PRIVATE KEY-----" in pem:\n'
    put(world.workspace / "a", f"{mention}one\n{PEM}two\n{PEM}first-half\nsecond-half\nthree\n")
    found = await call(world, "search_files", pattern="^(one|two|three)")
    assert found == "a:2: one\na:7: two\na:14: three"
    assert await call(world, "read_file", path="a", offset=14) == "three\n[Lines 14 to 14 of 14.]"
    assert "Zm9v" not in await call(world, "search_files", pattern=".")


async def test_a_line_with_a_secret_is_found_and_no_guess_at_the_secret_is_answered(world):
    put(world.workspace / "a", f'DB="postgres://app:hunter22@db/x"\nuse {KEY} here\n')
    for pattern in ("DB=.*", "app:.+@db", 'DB="[^"]+"$'):
        found = await call(world, "search_files", pattern=pattern)
        assert found == 'a:1: DB="postgres://app:[REDACTED]@db/x"'
    assert await call(world, "search_files", pattern="use.*") == "a:2: use [REDACTED] here"
    for before, right in (("app:", "h"), ("use ", KEY[0])):
        for guess in ("{}{}", "{}(?={})", "{}{}|@db|here", "{}({}|.RED)"):
            answers = [
                await call(world, "search_files", pattern=guess.format(before, letter))
                for letter in (right, "z")
            ]
            assert answers[0] == answers[1], guess


async def test_each_double_star_stands_for_any_number_of_folders(world):
    wanted = ["src/sub/b.py", "src/sub/t/c.py", "sub/a.py"]
    for name in (*wanted, "src/nosub/d.py", "src/sub/e.txt"):
        put(world.workspace / name)
    found = await call(world, "search_files", pattern="**/sub/**/*.py", target="files")
    assert sorted(found.split()) == wanted


async def test_references_in_a_message_pass_the_gate_as_calls(world):
    put(world.workspace / "two words.txt", "first\nsecond\nthird\n")
    put(world.workspace / "src/main.py")
    put(world.workspace / ".env")
    text = r'See @file:"two words.txt":2, @folder:src. Also @file:.env and @file:\??\C:\x'
    await world.chat.say(world.owner, text + r" @folder:\\.\pipe")
    answer = (await world.chat.sees(world.owner, "result:")).text
    assert "second" in answer and "main.py" in answer and answer.count("Read denied") == 3
    assert "first" not in answer and "decoy-content" not in json.dumps(world.model.requests)
    assert [row.outcome for row in world.audit(event="decision")].count("blocked") == 3


@pytest.mark.parametrize(
    ("text", "paths"),
    [
        ("mail me@file:x, or read @file: nothing", []),
        ("(see @file:a.py) @folder:. @folder:../.. @file:b.txt.", ["a.py", ".", "../..", "b.txt"]),
        ("@file:a:3-9 @file:`b c`? @file:a:3-9", ["a", "b c"]),
    ],
)
def test_a_reference_ends_where_a_person_would_expect(text, paths):
    assert [json.loads(call.arguments)["path"] for call in read.references(text)] == paths


async def test_the_footer_reports_a_failed_write_unless_it_was_made_good(world):
    await call(world, "write_file", path="~/.aws/credentials", content="x")
    said = world.chat.history(world.owner)[-1].text
    assert "All done." in said and "~/.aws/credentials was NOT changed" in said
    bad, good = {"path": "a.json", "content": "{"}, {"path": "./a.json", "content": "{}"}
    world.model.script(Step(calls=[("write_file", bad), ("write_file", good)]), "Saved.")
    await world.chat.say(world.owner, "go")
    await world.chat.sees(world.owner, "Saved.")
    world.configure(display={"file_mutation_verifier": False})
    await world.stop()
    await world.start()
    await call(world, "write_file", **bad)
    assert world.chat.screen(world.owner).count("NOT changed") == 1


def _patch(old, new):
    return "patch", {"path": "a.json", "old_string": old, "new_string": new}


@pytest.mark.parametrize(
    ("calls", "warned"),
    [
        ([_patch('"z": 9', '"z": 8'), _patch('"y": 2', '"y": 3')], True),
        ([_patch('"y": 2', '"y": 3'), _patch('"z": 9', '"z": 8')], True),
        (
            [
                ("write_file", {"path": "a.json", "content": "{"}),
                ("terminal", {"command": "echo {} > a.json"}),
            ],
            True,
        ),
        ([_patch('"y": 7', '"y":3'), _patch('"y": 2', '"y": 3')], False),
        ([_patch("2", "3"), _patch('"y": 2', '"y": 3')], False),
        ([_patch('"y": 2', '"y": ,'), _patch('"y": 2', '"y": 3')], False),
        ([_patch("9", "8"), ("write_file", {"path": "a.json", "content": "{}"})], False),
    ],
)
async def test_the_footer_tells_a_retry_from_another_change_to_the_file(world, calls, warned):
    path = put(world.workspace / "a.json", before := '{"x": 2, "y": 2}')
    world.model.script(Step(calls=calls), "Saved.")
    await world.chat.say(world.owner, "go")
    await world.chat.sees(world.owner, "Saved.")
    await world.idle()
    said = world.chat.history(world.owner)[-1].text
    assert path.read_text() != before and "NOT changed" not in said
    assert ("a.json: one change was NOT made" in said) == warned


@pytest.mark.slow
async def test_the_footer_and_the_approved_diff_survive_a_kill(home, tmp_path):
    outside = put(tmp_path / "outside/notes.txt", "old\n")
    async with make_world(home, "telegram") as world:
        await world.spawn()
        calls = [("write_file", {"path": "a.json", "content": "{"})]
        calls.append(("write_file", {"path": str(outside), "content": "new\n"}))
        world.model.script(Step(calls=calls), "Both saved.")
        await world.chat.say(world.owner, "go")
        card = await world.card(world.owner, "+new")
        await world.kill()
        await world.start()
        await world.chat.press(world.owner, card, "once")
        assert "a.json was NOT changed" in (await world.chat.sees(world.owner, "Both saved.")).text
        assert outside.read_text() == "new\n"


async def test_a_write_outside_the_workspace_asks_and_shows_its_diff(world, tmp_path, monkeypatch):
    monkeypatch.setattr("agent.files.change.MAX_CARD_CHARACTERS", 200)
    lines = [f"line {n}\n" for n in range(30)]
    path = put(tmp_path / "outside/notes.txt", "".join(lines))
    (world.workspace / "link").symlink_to(path)
    lines[20] = "changed\n"
    result = await begin(world, "write_file", path="link", content="".join(lines))
    card = await world.card(world.owner, f"write {path}")
    assert "-line 20\n+changed" in card.text and "line 3\n" not in card.text
    assert "changed" not in path.read_text()
    await world.chat.press(world.owner, card, "always")
    assert "Changed" in await result() and path.read_text() == "".join(lines)
    assert "Changed" in await call(world, "patch", path=str(path), old_string="", new_string="x")
    huge = {"path": str(path.with_name("other")), "content": "x\n" * 100}
    assert "smaller steps" in await call(world, "write_file", **huge)


async def test_a_file_that_changed_while_its_card_was_open_is_left_alone(world, tmp_path):
    script = put(world.workspace / "script", "harmless\n")
    path = put(tmp_path / "outside/notes.txt", "old\n")
    for changed, shown, tool, arguments in (
        (path, "-old", "write_file", {"path": str(path), "content": "new\n"}),
        (script, "+harmless", "patch", {"path": "script", "move_to": f"{path}.sh"}),
    ):
        result = await begin(world, tool, **arguments)
        card = await world.card(world.owner, shown)
        changed.write_text("theirs\n")
        await world.chat.press(world.owner, card, "once")
        assert "changed after the request" in await result()
        assert changed.read_text() == "theirs\n"


async def test_after_a_no_the_file_tools_ask_too(world):
    job = world.job()
    write = json.dumps({"path": "marker", "content": "by another road"})
    await world.chat.say(world.owner, f"run: {job.command}\ntool: write_file {write}")
    await world.chat.press(world.owner, await world.card(world.owner, job.command), "deny")
    await world.chat.press(world.owner, await world.card(world.owner, "+by another road"), "deny")
    await world.chat.sees(world.owner, "marker was NOT changed")
    assert not (world.workspace / "marker").exists()


async def test_a_guest_learns_nothing_of_a_file_before_an_owner_agrees(home, tmp_path):
    path = put(tmp_path / "outside/notes.txt", "decoy-content\n")
    async with make_world(home, "telegram", gateway={"allow_all_users": True}) as world:
        await world.start()
        change = {"path": str(path), "old_string": "a guess", "new_string": "x"}
        result = await begin(world, "patch", user=world.stranger, **change)
        card = await world.card(world.owner, "-a guess\n+x")
        await world.chat.press(world.owner, card, "deny")
        assert "DENIED" in await result()
        assert not any("decoy" in message.text for message in world.chat.messages)


def test_a_patch_forgives_trailing_spaces_and_cannot_outgrow_the_limit():
    def patched(data, *edit):
        return edits.apply(edits.Edit(*edit), data, "f", True, Config())

    assert patched(b"a \r\nb\t\r\nc \r\n", "B\nC", "b\nc") == b"a \r\nB\r\nC \r\n"
    with pytest.raises(ToolError, match="over the limit"):
        patched(b"a" * 10_000, "b" * 1_000_000, "a", True)
