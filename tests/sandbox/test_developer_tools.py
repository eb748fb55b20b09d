"""Real toolchains in the sandbox, with no setting, and with dependencies from local folders."""

import os
import pwd
from pathlib import Path

import pytest

from approvals.actions import Action, Kind, Place
from approvals.classifier.policy import assess
from tests.sandbox.driver import driving
from tests.sandbox.test_home import put
from tests.support import program

pytestmark = pytest.mark.slow

PACKAGE = """mkdir dep app; cd dep; echo '{"name":"dep","version":"1.0.0"}' > package.json
echo 'console.log("works")' > index.js; tar czf ../dep.tgz -C .. dep
cd ../app; echo {} > package.json
"""
WHEEL = r"""mkdir -p w/dep-1.dist-info; cd w; echo 'def main(): print("works")' > dep.py; cd dep-1*
printf 'Metadata-Version: 2.1\nName: dep\nVersion: 1\n' > METADATA; touch RECORD
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > WHEEL
printf '[console_scripts]\ndep = dep:main\n' > entry_points.txt
cd ..; python3 -m zipfile -c ../dep-1-py3-none-any.whl *; cd ..
"""
CRATE = r"""cargo new -q --lib dep; cargo new -q works; cd works
echo 'dep = {path="../dep"}' >> Cargo.toml
echo 'fn main() { println!("works") }' > src/main.rs
"""
MODULE = r"""printf 'module example.org/works\n' > go.mod
printf 'package main\nfunc main() { println("works") }\n' > main.go
"""
JAVA = """echo 'class A { public static void main(String[] a) throws Exception {
java.nio.file.Files.createTempFile("works", null);
new java.io.File(System.getProperty("user.home"), ".from-java").createNewFile(); } }' > A.java
"""
#: The program, what prepares for it, its use, and a later command that needs what it kept.
TOOLS = [
    ("npm", PACKAGE, "npm install --offline --no-audit ../dep.tgz", "node -e 'require(\"dep\")'"),
    ("pnpm", PACKAGE, "pnpm add --offline ../dep.tgz", "test -d $(pnpm store path) && echo works"),
    ("uv", WHEEL, "uv tool install --offline --python /usr/bin/python3 ./dep-*.whl", "dep"),
    ("cargo", CRATE, "cargo install --offline --debug --path .", "works"),
    ("go", MODULE, "go env -w GOPROXY=off && go install .", "works"),
    ("javac", JAVA, "javac A.java && java A", "test -e ~/.from-java && echo works"),
]
POM = "<project><modelVersion>4.0.0</modelVersion>{}<packaging>pom</packaging></project>"
PARENT = "<groupId>co</groupId><artifactId>parent</artifactId><version>1</version>"


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """Puts programs on the gateway's PATH, and rustup's toolchains in its home."""
    rustup = Path(os.environ.get("RUSTUP_HOME") or f"{pwd.getpwuid(os.getuid()).pw_dir}/.rustup")
    monkeypatch.delenv("RUSTUP_HOME", raising=False)
    if rustup.is_dir():
        (tmp_path / ".rustup").symlink_to(rustup)

    def add(*names):
        folders = [os.path.dirname(program(name)) for name in names]
        monkeypatch.setenv("PATH", ":".join([*folders, os.defpath]))

    return add


@pytest.mark.parametrize(("name", "before", "use", "later"), TOOLS, ids=[each[0] for each in TOOLS])
async def test_it_works_unasked_and_what_it_keeps_lasts(
    home, tmp_path, mechanism, installed, name, before, use, later
):
    installed(name, "node")
    async with driving(home) as box:
        await box.output(f"set -e; {before}")
        untouched = sorted(os.listdir(tmp_path))
        seen = assess(Action(Kind.COMMAND, "terminal", use), box.site, box.source.current).action
        assert seen.place is Place.SANDBOX and not seen.findings
        await box.output(use, timeout=300)
        assert await box.output(later) == "works"
    assert sorted(os.listdir(tmp_path)) == untouched


async def test_npm_uses_the_registry_beside_a_token(
    home, tmp_path, mechanism, installed, monkeypatch
):
    installed("npm", "node")
    for name in [name for name in os.environ if name.lower().startswith("npm_config_")]:
        monkeypatch.delenv(name)
    put(
        tmp_path / ".npmrc",
        "registry=https://npm.example.org/\n//npm.example.org/:_authToken=decoy",
    )
    async with driving(home) as box:
        assert await box.output("npm config get registry") == "https://npm.example.org/"


async def test_maven_uses_the_mirror_beside_a_password(home, tmp_path, mechanism, installed):
    installed("mvn")
    put(tmp_path / "mirror/co/parent/1/parent-1.pom", POM.format(PARENT))
    mirror = f"<id>co</id><mirrorOf>*</mirrorOf><url>file://{tmp_path}/mirror</url>"
    put(
        tmp_path / ".m2/settings.xml",
        f"<settings><mirrors><mirror>{mirror}</mirror></mirrors>"
        "<servers><server><id>co</id><password>decoy</password></server></servers></settings>",
    )
    async with driving(home, {"network": False}) as box:
        child = POM.format(f"<parent>{PARENT}</parent><artifactId>app</artifactId>")
        await box.output(f"echo '{child}' > pom.xml; mvn -q validate", timeout=300)
        await box.output("test -e ~/.m2/repository/co/parent/1/parent-1.pom")
    assert os.listdir(tmp_path / ".m2") == ["settings.xml"]
