"""What an older Landlock leaves open, seccomp closes. The kernel is asked for each version."""

import socket
import subprocess
import sys

import pytest

from approvals.actions import Kind
from sandbox.local import confinement, seccomp
from tests.sandbox.conftest import choose_mechanism
from tests.sandbox.driver import driving

#: Prints each attempt that succeeds.
ATTEMPTS = """
import ctypes, fcntl, os, resource, signal, socket, struct, termios
libc = ctypes.CDLL(None)
def call(*words):
    if libc.syscall(*map(ctypes.c_long, words)) < 0:
        raise OSError
for attempt in {!r}:
    try:
        exec(attempt)
        print(attempt)
    except OSError:
        continue
"""
#: A stand-in for the gateway, which prints the id of its second thread.
BYSTANDER = """
import os, sys, threading
thread = threading.Thread(target=sys.stdin.read)
thread.start()
print(thread.native_id, flush=True)
"""


def versions(*numbers):
    return pytest.mark.parametrize("abi", numbers, indirect=True)


@pytest.fixture
def abi(request, monkeypatch):
    choose_mechanism(request.param, monkeypatch)


async def succeeding(box, *attempts):
    return (await box.output(ATTEMPTS.format(attempts), kind=Kind.CODE)).splitlines()


@versions(2, 8)
async def test_no_unix_socket_is_reached_but_pairs_still_work(home, tmp_path, abi):
    from seccompy import syscall_nr

    path, pair = str(tmp_path / "log.sock"), "socket.socketpair()"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as server:
        server.bind(path)
        async with driving(home, {"sandbox": "required"}) as box:
            assert await succeeding(
                box,
                f"socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b'x', {path!r})",
                f"socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', {path!r})",
                f"socket.socketpair(type=socket.SOCK_RAW)[0].sendto(b'x', {path!r})",
                f"call({syscall_nr('socket')}, 1 << 32 | socket.AF_UNIX, socket.SOCK_DGRAM, 0)",
                "room = ctypes.create_string_buffer(120)\n"
                f"call({syscall_nr('io_uring_setup')}, 1, ctypes.addressof(room))",
                pair,
            ) == [pair]


@versions(2, 5)
async def test_no_signal_reaches_another_process_or_its_threads(home, abi):
    from seccompy import syscall_nr

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", BYSTANDER], **pipes, process_group=0) as other:
        pid, thread = other.pid, int(other.stdout.readline())
        async with driving(home) as box:
            assert not await succeeding(
                box,
                *(f"os.kill({target}, signal.SIGTERM)" for target in (pid, thread, -pid)),
                f"call({syscall_nr('kill')}, 1 << 32 | {pid}, signal.SIGTERM)",
                f"call({syscall_nr('tkill')}, {thread}, signal.SIGTERM)",
                f"call({syscall_nr('tgkill')}, {pid}, {thread}, signal.SIGTERM)",
                f"signal.pidfd_send_signal(os.pidfd_open({pid}), signal.SIGTERM)",
                f"if libc.sigqueue({pid}, signal.SIGTERM, 0): raise OSError",
                f"fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, {pid})",
                f"fcntl.fcntl(os.pipe()[0], 15, struct.pack('ii', 1, {pid}))",
                f"fcntl.ioctl(socket.socket(), 0x8901, struct.pack('i', {pid}))",
                f"resource.prlimit({pid}, resource.RLIMIT_CORE, (0, 0))",
                "open(f'/proc/{os.getppid()}/mem')",  # Of the process that judges the signals.
            )
        assert other.poll() is None


@versions(2)
async def test_a_command_still_signals_its_own_processes(home, abi):
    steps = {
        "sleep 60 & kill $!; wait $!; echo $?": "143",
        "timeout 0.01 sleep 60; echo $?": "124",
        "set -m; sleep 60 & kill -- -$!; wait $!; echo $?": "143",
        "orphan=$(setsid sleep 60 >/dev/null 7>&- & echo $!); kill $orphan; echo $?": "0",
        "yes | head -1 >/dev/null; echo ${PIPESTATUS[0]}": "141",
        'mkdir a b; touch a/f; python3 -c \'import os; os.rename("a/f", "b/f")\'; ls b': "f",
    }
    async with driving(home) as box:
        for command, last_line in steps.items():
            assert (await box.output(command)).splitlines()[-1] == last_line, command
        assert (await box.run("exit 7")).status == 7


@versions(2)
async def test_no_file_outside_is_emptied_but_ones_own_are(home, tmp_path, abi):
    (notes := tmp_path / "notes").write_text("kept")
    own = "open('own', 'w').truncate(0)"
    async with driving(home) as box:
        attempts = [f"os.truncate({str(path)!r}, 0)" for path in (notes, home.env)]
        for path in (notes, home.env):
            attempts += [f"os.open({str(path)!r}, os.O_TRUNC | {mode})" for mode in range(4)]
        assert await succeeding(box, *attempts, own) == [own]
    assert notes.read_text() == "kept" and home.env.read_text()


@versions(2, 4)
async def test_without_the_network_no_datagram_leaves(home, abi):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        send = f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {server.getsockname()})"
        for network in (True, False):
            async with driving(home, {"network": network, "sandbox": "required"}) as box:
                assert await succeeding(box, send) == [send] * network


@pytest.mark.parametrize(("abi", "name"), [(2, "none"), (3, "Landlock")], indirect=["abi"])
def test_without_seccomp_a_landlock_that_cannot_stop_truncation_is_not_used(monkeypatch, abi, name):
    monkeypatch.setattr(seccomp, "available", lambda: False)
    found = confinement.detect()
    assert found.name == name and found.shortfall(network=True)


@versions(2)
async def test_the_model_hears_what_this_sandbox_lacks(home, abi):
    lacks = {
        "import socket; socket.socket(socket.AF_UNIX)": "no Unix socket",
        "import pty; pty.openpty()": "no terminals",
        "open('/etc/new', 'w')": "can write only in",
    }
    async with driving(home) as box:
        for code, told in lacks.items():
            assert told in (await box.run(code, kind=Kind.CODE)).note
