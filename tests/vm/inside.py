"""Running other test files inside the guest, against the installed wheel."""

import re
import shlex
from xml.etree import ElementTree

from tests.vm.images import CHECKS
from tests.vm.servers import UNIT

# Rewriting assertions would compile every test module and plugin again, at the emulator's speed.
PYTEST = (
    "/srv/gatehouse/bin/python -m pytest -q -p no:cacheprovider -p no:hypothesispytest "
    "--assert=plain --showlocals --tb=short --junitxml=report.xml"
)
#: Turns a copy of the gateway's unit into one that runs something else, once.
_INSTEAD = """
[Service]
Type=oneshot
Restart=no
WatchdogSec=0
TimeoutStartSec=infinity
ExecStart=
ExecStart=-{command}
StandardOutput=truncate:{home}/output.txt
"""


async def under_unit(server, file, *options):
    """Run a test file under a copy of the server's unit.

    Returns the names of the tests that passed, and the reasons for which others skipped.
    """
    command = f"{PYTEST} {shlex.join([f'{CHECKS}/{file}', *options])}"
    unit = await server.systemctl(f"show --value --property=FragmentPath {UNIT}")
    copy = unit.replace(UNIT, "gatehouse-checks.service")
    instead = _INSTEAD.format(command=command, home=server.home)
    await server.guest.run(
        f"rm -f {server.home}/report.xml; cat {unit} - >{copy}", input=instead.encode()
    )
    await server.systemctl("daemon-reload")
    await server.systemctl("start gatehouse-checks.service")
    output = await server.guest.run(f"cat {server.home}/output.txt")
    assert re.search(r"(?m)^\d+ passed(, \d+ (skipped|deselected|warnings?))* in ", output), output
    report = ElementTree.fromstring(await server.guest.run(f"cat {server.home}/report.xml"))
    cases = list(report.iter("testcase"))
    skipped = {skip.get("message") for case in cases for skip in case.iter("skipped")}
    return [case.get("name") for case in cases if case.find("skipped") is None], skipped


async def contained(server, mechanism):
    """Run the containment tests, with one of the sandboxes."""
    chosen = ("-m", "not slow", "-k", f"{mechanism} and not only_root")
    passed, skipped = await under_unit(server, "tests/sandbox/test_containment.py", *chosen)
    assert any(name.startswith("test_secrets_are_out_of_sight") for name in passed)
    assert skipped <= {"this kernel cannot scope abstract sockets"}
