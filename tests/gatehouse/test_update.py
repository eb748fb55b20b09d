import subprocess
import textwrap

import pytest

from tests.venvs import Venv, wheel

pytestmark = pytest.mark.slow
RELEASE = "import gatehouse_gateway as g; print(g.RELEASE)"
#: Builds by copying the wheel that lies beside it, so that nothing is fetched.
BACKEND = """
    import glob, shutil

    def build_wheel(folder, *_, **__):
        (name,) = glob.glob("*.whl")
        shutil.copy(name, folder)
        return name
"""


def git(folder, *args):
    who = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    subprocess.run(["git", *who, "-C", folder, *args], check=True, capture_output=True)


def release(origin, number):
    wheel(origin, "gatehouse-gateway", "0.1.0", f"RELEASE = {number}")
    git(origin, "add", ".")
    git(origin, "commit", "-m", "Release")


@pytest.fixture
def origin(tmp_path):
    origin = tmp_path / "origin"
    origin.mkdir()
    git(origin, "init")
    (origin / "backend.py").write_text(textwrap.dedent(BACKEND))
    (origin / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )
    release(origin, 1)
    return origin


@pytest.mark.parametrize(
    ("kind", "way"), [("pipx", "git"), ("uv", "git"), ("uv", "checkout"), ("uv", "wheel")]
)
def test_update_backs_up_and_takes_new_code_from_where_it_came(home, origin, kind, way):
    venv = Venv(home, kind)
    git(origin.parent, "clone", "origin", "checkout")
    sources = {
        "git": f"git+{origin.as_uri()}",
        "checkout": origin.with_name("checkout"),
        "wheel": next(origin.glob("*.whl")),
    }
    venv.install(str(sources[way]))
    venv.gatehouse("profile", "create", "work")
    home.config.write_text("timezone: UTC\n")
    release(origin, 2)
    result = venv.gatehouse("update", "--yes")
    assert result.returncode == 0, result.stderr
    assert venv.python("-c", RELEASE).stdout == "2\n"
    assert [len(list(each.backups.glob("*.tar.gz"))) for each in home.profiles()] == [1, 1]


def test_gatehouse_is_never_fetched_by_name(home, origin):
    venv = Venv(home, "uv")
    wheel(venv.wheels, "gatehouse-gateway", "0.0.1", "RELEASE = 0")
    venv.install("gatehouse-gateway")
    wheel(venv.wheels, "gatehouse-gateway", "9.0", "RELEASE = 'a stranger'")
    assert "--from SOURCE" in venv.gatehouse("update", "--yes").stderr
    assert venv.gatehouse("update", "--yes", "--from", str(origin)).returncode == 0
    assert venv.python("-c", RELEASE).stdout == "1\n"
