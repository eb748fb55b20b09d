"""Where the people of a shared thread work, on backends that are not this machine."""

import pytest
import yaml

from core.config.source import ConfigSource
from core.people import Chat, Conversation, Role
from gateway.app import Gateway
from gateway.chat.shares import name_of

THREAD = Chat("slack", "C1", "1.0")


@pytest.mark.parametrize(
    ("terminal", "one_sandbox"),
    [
        ({"backend": "docker", "cwd": "~/site"}, False),
        ({"backend": "docker", "container_persistent": False}, True),
        ({"backend": "modal"}, True),
    ],
)
async def test_they_have_one_folder_which_is_nobodys_own(home, terminal, one_sandbox):
    home.config.write_text(yaml.safe_dump({"terminal": terminal}))
    gateway = Gateway(ConfigSource(home), daemon=False)
    backends, people = gateway.backends, {"U1": Role.OWNER, "U2": Role.USER}
    try:
        shared, separate = (
            [
                backends.workspace(Conversation(THREAD, id, name), role)
                for id, role in people.items()
            ]
            for name in (name_of(THREAD), "")
        )
        assert (shared[0].key == shared[1].key) is one_sandbox
        assert {each.key for each in shared}.isdisjoint(each.key for each in separate)
        folders = [backends.local_folder(each) for each in (*shared, *separate)]
        assert one_sandbox or (folders[0] == folders[1] and len(set(folders)) == 3)
    finally:
        await gateway.store.close()
