"""A settings file's harmless lines apply in the sandbox, and its credentials do not get there."""

import pytest

from sandbox.base.settings_files import MAX_BYTES, holding_credentials, without_credentials
from tests.sandbox.driver import driving
from tests.sandbox.test_home import put

URL = "https://packages.example.org/"
FILES = {
    ".npmrc": f"registry={URL}\n//packages.example.org:443/:_authToken=decoy\n_auth = decoy\n"
    '; old: decoy\nkey="decoy"\nproxy=http://me:decoy@proxy:3128\n',
    ".yarnrc": f'registry "{URL}"\n"//packages.example.org/:_authToken" "decoy"\n',
    ".yarnrc.yml": "npmScopes:\n  co:\n    npmAuthToken: >-\n      decoy\n"
    f'    npmRegistryServer: "{URL}"\n',
    ".bunfig.toml": "[install]\n"
    f'registry = {{ token = "de,coy", url = "{URL}", password = "decoy" }}\n',
    ".pypirc": f"\ufeff[co]\r\npassword:decoy\r\n  decoy\r\nrepository: {URL}\r\n",
    ".config/pip/pip.conf": "[global]\nextra-index-url =\n  https://me:de/c@y-decoy@packages.example.org/\n"
    "  https://decoy@b.example/?sig=decoy\n  https://b.example/decoy0123456789abcdef/simple\n",
    ".cargo/config.toml": f'[registries.co]\ntoken = """\ndecoy\n"""\nindex = "sparse+{URL}"\n',
    ".gradle/gradle.properties": f"repoPassword=a\\\ndecoy\nsigning.key:decoy\nrepo={URL}\n",
    ".gitconfig": '[url "https://me:decoy@packages.example.org/"]\n\tinsteadOf = co:\n'
    "[http]\n\textraHeader = X-Private: decoy\n",
    ".m2/settings.xml": '<?xml version="1.0"?>\n<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0">'
    "<!-- <password>decoy</password> --><server><password>\n<![CDATA[decoy]]></password>"
    "<httpHeaders><value>decoy</value></httpHeaders></server>"
    "<mirror><url>https://me:decoy@packages.example.org/</url></mirror></settings>",
    ".nuget/NuGet/NuGet.Config": f'<c><add key="co" value="{URL}"/>'
    '<add key="ClearTextPassword" value="decoy"/></c>',
}
HARMLESS = {
    ".npmrc": "init-author-name=Ana\nalways-auth=true\n"
    f"@auth:registry={URL}\n@co:registry={URL}@co/\n",
    ".gitconfig": "[user]\n\temail = a@example.org\n\tsigningkey = ABC\n"
    "[credential]\n\thelper = store\n"
    '[url "ssh://git@example.org/"]\n\tinsteadOf = co:\n[alias]\n\tlg = log --format="%h {a}"\n',
    ".m2/settings.xml": "<settings><password>${env.PASSWORD}</password></settings>",
}


async def test_the_harmless_lines_arrive_and_no_credential_does(home, tmp_path, mechanism):
    for name, text in FILES.items():
        put(tmp_path / name, text)
    async with driving(home) as box:
        await box.run(f"grep -s . {' '.join(f'{tmp_path}/{name}' for name in FILES)} > real")
        assert await box.read("real") == b""
        for name in FILES:
            seen = (await box.read(box.workspace.home / name)).decode()
            assert URL in seen and "coy" not in seen, name
        assert "takes them out" in (await box.run("echo npm error code E401; false")).note


@pytest.mark.parametrize("name", HARMLESS)
def test_a_file_without_credentials_is_left_alone(tmp_path, name):
    data = put(tmp_path / name, HARMLESS[name]).read_bytes()
    assert not list(holding_credentials(str(tmp_path)))
    assert without_credentials(data, ()) == data


@pytest.mark.parametrize(
    "data",
    ["token=decoy".encode("utf-16"), b"<settings><password>decoy", b"a\n" * MAX_BYTES],
    ids=["UTF-16", "broken XML", "too long"],
)
async def test_a_file_that_cannot_be_checked_stays_hidden(home, tmp_path, mechanism, data):
    (tmp_path / ".yarnrc").write_bytes(data)
    async with driving(home) as box:
        assert (await box.run(f"grep -q . ~/.yarnrc {tmp_path}/.yarnrc")).status


def test_a_line_that_names_a_secret_variable_stays_only_if_that_is_passed():
    line = b"//packages.example.org/:_authToken=${NPM_TOKEN}\n"
    assert without_credentials(line, ["NPM_TOKEN"]) == line
    assert without_credentials(line, []) == b""


async def test_the_operator_can_open_the_whole_file(home, tmp_path, mechanism):
    put(tmp_path / ".m2/settings.xml", FILES[".m2/settings.xml"])
    async with driving(home, {"readable": ["~/.m2/settings.xml"]}) as box:
        await box.output("grep -q decoy ~/.m2/settings.xml")
