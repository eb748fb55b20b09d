"""What reading a shell command yields."""

from msgspec import Struct

from approvals.actions import Finding


class Part(Struct, frozen=True):
    """One simple command, wherever it was nested."""

    #: Its words without quotes, as written and then behind each launcher in turn: `sudo env ls -l`
    #: gives (sudo, env, ls, -l), (env, ls, -l), (ls, -l). Expansions stay as written.
    forms: tuple[tuple[str, ...], ...]
    text: str  # As written, with its assignments and redirections.
    findings: tuple[Finding, ...] = ()
    #: Has no assignment, file redirection or expansion, so its words say all that it does.
    plain: bool = True
    launcher_sets_variables: bool = False  # As `env A=1 ls` does.


class RelayedCall(Struct, frozen=True):
    """A call that a shim will hand to the gate, as far as a line's text shows it."""

    words: tuple[str, ...]
    directory: str
    findings: tuple[Finding, ...]  # Those of the line that can wait for this call's own card.
    sure: bool  # Nothing in the line could take it past its shim.


class Contained(Struct, frozen=True):
    """The findings that need no card if a checkpoint covers them and these paths are scratch."""

    findings: frozenset[Finding] = frozenset()
    #: Absolute, perhaps with wildcards. One ends with a slash if a link there would be followed.
    deletes: tuple[str, ...] = ()


class Report(Struct, frozen=True):
    command: str
    parts: tuple[Part, ...]
    findings: tuple[Finding, ...]  # Those of every part, and those of the whole.
    needs_host: str = ""  # Why it can't work in the sandbox, in plain words.
    host_query: bool = False  # Nothing but listed read-only queries and filters.
    runs_workspace_code: bool = False  # A script or `make`: its text does not say what runs.
    relayed: tuple[RelayedCall, ...] = ()
    contained: Contained = Contained()
    task: str = ""  # What Session covers on the host, if that is more than this exact command.
