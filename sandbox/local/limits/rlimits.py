"""Without a cgroup: what the kernel refuses outright, between two looks at a command.

These are looser than the limits, since neither counts what the limit means.
"""

import resource
from pathlib import Path

from sandbox.local.limits.amounts import MB, Limits

#: Writable memory that is never touched, such as most of each thread's stack.
UNTOUCHED = 1024 * MB


def apply(pid: int, limits: Limits) -> None:
    if limits.memory:
        # Not RLIMIT_AS: the JVM, Go and Node reserve far more addresses than they ever use.
        _lower(pid, resource.RLIMIT_DATA, limits.memory + UNTOUCHED)
    if limits.processes:
        # This counts all of the user's, so those of the whole machine are allowed for.
        existing = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])
        _lower(pid, resource.RLIMIT_NPROC, existing + limits.processes)


def _lower(pid: int, kind: int, amount: int) -> None:
    """Only the soft limit, which a sanitizer's user must be able to lift."""
    soft, hard = resource.prlimit(pid, kind)
    if soft == resource.RLIM_INFINITY or soft > amount:
        resource.prlimit(pid, kind, (amount, hard))
