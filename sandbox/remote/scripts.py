"""The shell programs that run on the far side. They need only what busybox has."""

import errno
import shlex
from collections.abc import Mapping, Sequence

from sandbox.commands import unattended

#: Ends each process whose environment holds the text, and its descendants.
_SWEEP = r"""
end() {
    kill -STOP "$1"
    for file in $(grep -ls "^PPid:.$1\$" /proc/[0-9]*/status); do
        file=${file%/status}; end "${file#/proc/}"
    done
    kill -KILL "$1"
}
sweep() {
    for _ in 1 2 3; do
        marked=$(grep -ls "$1" /proc/[0-9]*/environ)
        [ "$marked" ] || break
        for file in $marked; do file=${file%/environ}; end "${file#/proc/}"; done
    done
}
"""

READ = r"""
[ -e "$1" ] || exit 102
[ -d "$1" ] && exit 103
[ -f "$1" ] || exit 104
[ -r "$1" ] || exit 101
head -c "$2" <"$1" | base64
"""

#: The size is checked so that an upload that was cut short replaces nothing.
WRITE = r"""
export LC_ALL=C; file=$1
[ -L "$file" ] && { file=$(readlink -f "$file") || exit 102; }
[ -d "$file" ] && exit 103
[ -e "$file" ] && ! [ -f "$file" ] && exit 104
folder=${file%/*}/; draft=$folder.gatehouse-$GATEHOUSE_RUN
mkdir -p "$folder" || exit
trap 'rm -f "$draft"' EXIT
if [ -e "$file" ]; then cp -p "$file" "$draft" && chmod ug-s "$draft" || exit; fi
cat >"$draft" && [ $(wc -c <"$draft") -eq "$2" ] && mv -f "$draft" "$file"
"""

_BY_STATUS = {101: errno.EACCES, 102: errno.ENOENT, 103: errno.EISDIR, 104: errno.EINVAL}
_BY_WORDS = {
    "permission denied": errno.EACCES,
    "not permitted": errno.EPERM,
    "read-only file system": errno.EROFS,
    "no space left": errno.ENOSPC,
    "quota exceeded": errno.EDQUOT,
    "name too long": errno.ENAMETOOLONG,
    "not a directory": errno.ENOTDIR,
    "file exists": errno.ENOTDIR,  # From mkdir, about a file where a folder should be.
}


def error_code(status: int, output: str) -> int:
    """What `open` would have said where `READ` or `WRITE` failed."""
    spoken = (code for words, code in _BY_WORDS.items() if words in output.lower())
    return _BY_STATUS.get(status) or next(spoken, errno.EIO)


def trailer(run: str) -> bytes:
    """Ends a command's output, followed by its status in three digits."""
    return b"\x1e" + run.encode()


def supervised(
    run: str,
    argv: Sequence[str],
    directory: str,
    *,
    source: str,
    lifeline: bool,
    sweep: bool,
    exports: Mapping[str, str],
) -> str:
    """Run `argv` with the file `source` as its input, or the shell's own if that is empty.

    With `lifeline`, the shell must lead a process group. The end of its input then ends the
    command, so nothing outlives the connection. With `sweep`, daemons end when the command does.
    """
    end_marked = f"sweep GATEHOUSE_RUN={run}"
    watcher = f"{{ trap '' HUP TERM; read -r _ <&3; {end_marked}; kill -KILL 0; }} >/dev/null &"
    exports = {**unattended.VARIABLES, **exports, "GATEHOUSE_RUN": run}
    variables = shlex.join(f"{k}={v}" for k, v in exports.items())
    command = f"export {variables}; cd {shlex.quote(directory)} && exec {shlex.join(argv)}"
    lines = (
        _SWEEP,
        f"unset {' '.join(unattended.OUTRANKING)}",
        "exec 3<&0 2>/dev/null; trap : HUP INT TERM",
        watcher if lifeline else "",
        f"({command}) 2>&1 3<&- {'<' + shlex.quote(source) if source else ''}",
        "status=$?",
        end_marked if sweep else "",
        "kill -KILL $!" if lifeline else "",
        rf"printf '\036%s%03d\n' {run} $status",
        "kill -KILL 0" if lifeline else "",
    )
    return "\n".join(filter(None, lines))


def ending(run: str) -> str:
    """End a command from outside, where there is no lifeline."""
    return f"{_SWEEP}sweep ={run} 2>/dev/null"
