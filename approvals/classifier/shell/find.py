"""Reads the arguments of `find`, which follow no other program's conventions."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from approvals.classifier.shell.calls import names
from approvals.classifier.shell.options import like

_RUNS = names("-exec -execdir -ok -okdir")
_WRITES = names("-fprint -fprint0 -fprintf -fls")
_NARROWS = names(
    "-name -iname -path -ipath -wholename -iwholename -regex -iregex -lname -ilname -mtime -mmin "
    "-atime -amin -ctime -cmin -newer -anewer -cnewer -newermt -size -user -group -uid -gid "
    "-perm -inum -links -samefile -fstype"
)
_VALUED = _NARROWS | _WRITES | names("-type -xtype -maxdepth -mindepth -printf -regextype")


@dataclass
class Find:
    starts: list[str] = field(default_factory=list)
    commands: list[list[str]] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    keywords: list[str] = field(default_factory=list)  # Tests and actions, without their values.
    name: str = "{}"

    @property
    def found(self) -> list[str]:
        """Stand-ins for the files that it finds. With no test to narrow it, that is all of them."""
        narrowed = any(word in _NARROWS or word in ("-empty", "-nouser") for word in self.keywords)
        last = self.name if narrowed else "*"
        return [like(start, f"{start.rstrip('/')}/{last}") for start in self.starts]


def read_find(args: Sequence[str]) -> Find:
    find, rest = Find(), iter(args)
    for word in rest:
        if not find.keywords and word in ("-H", "-L", "-P", "-E", "-x", "-O1", "-O2", "-O3", "--"):
            continue
        if not find.keywords and word[:1] != "-" and word not in ("(", "!"):
            find.starts.append(word)
            continue
        find.keywords.append(word)
        if word in _RUNS:
            command: list[str] = []
            for part in rest:
                if part == ";" or (part == "+" and command[-1:] == ["{}"]):
                    break
                command.append(part)
            find.commands.append(command)
        elif word in _VALUED:
            value = next(rest, "")
            if word in _WRITES:
                find.outputs.append(value)
            elif word in ("-name", "-iname") and value.strip("*"):
                find.name = "{}/" + value
    find.starts = find.starts or ["."]
    return find
