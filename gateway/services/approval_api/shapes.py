"""What crosses the approval API. The OpenAPI document is made from these."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

MAX_TEXT, MAX_DETAIL = 200_000, 20_000
MAX_WAIT_SECONDS = 60
MAX_KEY = 200  # Characters of an Idempotency-Key.
_Text = Annotated[str, Meta(min_length=1, max_length=MAX_TEXT)]
_Label = Annotated[str, Meta(max_length=200)]
_Folder = Annotated[str, Meta(max_length=4096, pattern=r"^(/[^\x00-\x1f]*)?$")]
_File = Annotated[str, Meta(max_length=4096, pattern=r"^/[^\x00-\x1f]+$")]
Outcome = Literal[
    "pending",
    "allowed",
    "approved",
    "denied",
    "blocked",
    "expired",
    "cancelled",
    "undeliverable",
    "claimed",
]


class Asked(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A `command` is judged by the policy, and a `write` to the path in `text` by the path guard.

    A `host`, such as `example.com:443`, is judged by the lists of hosts. An `action` is described
    in words, and always goes to a person.
    """

    kind: Literal["command", "write", "action", "host"]
    text: _Text
    directory: _Folder = ""
    workspace: Annotated[_Folder, Meta(description="The project, if not `directory`.")] = ""
    detail: Annotated[str, Meta(max_length=MAX_DETAIL, description="Shown on the card.")] = ""
    purpose: Annotated[str, Meta(max_length=2000, description="Shown as the program's claim.")] = ""
    tool: Annotated[_Label, Meta(description="The program that is asking, for the card.")] = ""
    session: Annotated[_Label, Meta(description="What a Session grant is limited to.")] = ""
    guarded: Annotated[
        tuple[_File, ...], Meta(max_length=10, description="Files that must not be changed.")
    ] = ()


class Status(Struct, frozen=True):
    """Go ahead only on `allowed` (by the policy) or `approved` (by a person)."""

    id: str
    state: Outcome
    reason: str


class Problem(Struct, frozen=True):
    error: str
