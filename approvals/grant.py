"""The only thing that a backend accepts."""

from approvals.actions import Action, Caller, Kind
from approvals.execution import Ending, Execution


class Grant:
    """Leave to do one exact action, once. Only the gate builds one, after its claim is on disk."""

    def __init__(
        self,
        action: Action,
        caller: Caller | None = None,
        *,
        host_query: bool = False,
        run: Execution | None = None,
    ) -> None:
        self.action = action
        self.caller = caller  # Whose connections its own are. With none, the gate lets none out.
        #: Went to the host unasked, so it may run only programs from system directories.
        self.host_query = host_query
        #: Whoever is given the grant ends this, which writes the closing audit entry.
        self.run = run or Execution()
        if action.kind in (Kind.COMMAND, Kind.CODE):
            self.run.on_error = Ending.NOT_STARTED
        self._spent = False

    def spend(self) -> Action:
        """Call just before acting. Raises if this grant has been used."""
        if self._spent:
            raise RuntimeError("this grant has already been used")
        self._spent = True
        self.run.begin()
        return self.action
