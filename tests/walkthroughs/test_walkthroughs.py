"""The walk-throughs work as they are written. `tests/vm` follows the one for a server."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from tests.harness import make_world
from tests.relays.support import LOGIN, TOOLS, Service, need
from tests.support import clean_env
from tests.walkthroughs import github
from tests.walkthroughs.reader import Reader

pytestmark = pytest.mark.slow


@pytest.fixture
async def hub(tmp_path):
    need("gh", "bwrap", "python3")
    async with Service(tmp_path) as service:
        github.sign_in(service, tmp_path)
        service.repository = github.host_repository(service, tmp_path / "hub")
        yield service


@asynccontextmanager
async def after_the_readme(home, platform, hub):
    """A new home, with a model, a bot and an owner. Only the servers' addresses are unusual."""
    path = os.pathsep.join([str(Path(sys.executable).parent), str(TOOLS), os.defpath])
    env = {"PATH": path, "GH_HOST": hub.host, "SSL_CERT_FILE": str(hub.authority)}

    async def shell(script):
        how = {"env": clean_env(home, **env), "cwd": home.path.parent, "text": True}
        done = await asyncio.to_thread(
            subprocess.run, ["bash", "-ec", script], capture_output=True, **how
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    async with make_world(home, platform) as world:
        home.config.unlink()
        bot, model = world.chat.settings(), world.model.settings()
        app_token = f"--app-token {bot['app_token']}" if "app_token" in bot else ""
        await shell(f"""
            gatehouse config set security.tirith_enabled false
            gatehouse config set gateway.http_port 0
            gatehouse config set platforms.{platform}.base_url {bot["base_url"]}
            gatehouse setup --base-url {model["base_url"]} --model {model["default"]} \\
                --api-key {model["api_key"]} --platform {platform} --token {bot["token"]} \\
                {app_token} --owner {world.owner}""")
        await world.spawn(**env)
        yield world, shell


async def test_a_bug_is_fixed_and_its_pull_request_opened(home, hub):
    async with after_the_readme(home, "telegram", hub) as (world, shell):
        stand_for = {"https://github.com": hub.url}
        reader = Reader(world.chat, world.model, shell, {"You": world.owner}, stand_for)
        await reader.follow("docs/walkthrough-pull-request.md")

        pushed = await shell(f"git -C {hub.repository} show fix-discount:cart.py")
        assert pushed.endswith("sum(prices) * (1 - discount)\n")
        (opened,) = (each for each in hub.seen if "createPullRequest" in each.body)
        assert opened.signed_in and '"headRefName":"fix-discount"' in opened.body
        assert LOGIN not in json.dumps(world.model.requests)


async def test_a_release_needs_two_people_besides_its_requester(home, hub):
    async with after_the_readme(home, "slack", hub) as (world, shell):
        await shell(f"gatehouse config set SLACK_ALLOWED_USERS {world.owner}")  # As slack.md does.
        people = {"Lead": world.owner, "Tester": world.user, "Developer": world.other}
        stand_for = {f"U0{name.upper()}": id for name, id in people.items()}
        stand_for["https://github.com"] = hub.url
        reader = Reader(world.chat, world.model, shell, people, stand_for, world.chat.group)
        await reader.follow("docs/walkthrough-team.md")

        (release,) = hub.writes
        assert release.signed_in and json.loads(release.body)["tag_name"] == "v1.4.0"
        assert all(id in reader.printed for id in people.values())
