"""A repository on a server that answers as GitHub does, and a machine that is signed in to it."""

import json
import subprocess

from aiohttp import web

from tests.relays.support import LOGIN, git_backend, put

FILES = {
    ".gitignore": "__pycache__/\n",
    "cart.py": "def total(prices, discount):\n    return sum(prices) * (1 - discount) ** 2\n",
    "test_cart.py": """import unittest

from cart import total


class Totals(unittest.TestCase):
    def test_discount(self):
        self.assertEqual(total([60, 40], 0.5), 50)
""",
}
_REPOSITORY = {
    "id": "R_1",
    "name": "shop",
    "owner": {"login": "you"},
    "viewerPermission": "WRITE",
    "defaultBranchRef": {"name": "main"},
}


def host_repository(service, folder):
    """Serves you/shop from `folder`, and returns its bare repository."""

    async def graphql(request):
        query = json.loads(await request.read())["query"]
        data = next((each for name, each in answers.items() if name in query), {})
        return web.json_response({"data": data})

    opened = {"id": "PR_1", "url": f"{service.url}/you/shop/pull/1"}
    answers = {
        "RepositoryInfo": {"repository": _REPOSITORY},
        "PullRequestForBranch": {"repository": {"pullRequests": {"nodes": []}}},
        "PullRequestCreate": {"createPullRequest": {"pullRequest": opened}},
    }
    for name, text in FILES.items():
        put(folder / "seed" / name, text)
    script = "git init -qb main; git add .; git commit -qm 'Add a cart'"
    script += "; git clone -q --bare . ../you/shop.git"
    subprocess.run(["sh", "-ec", script], cwd=folder / "seed", check=True)
    service.answers |= dict.fromkeys(("/info/refs", "-pack"), git_backend(folder))
    service.answers["/api/graphql"] = graphql
    service.answers["/releases"] = {"html_url": f"{service.url}/you/shop/releases/tag/v1.4.0"}
    return folder / "you/shop.git"


def sign_in(service, user_home):
    """What `gh auth login` and `git config --global` leave in a home folder."""
    account = {"oauth_token": LOGIN, "user": "ana"}
    put(user_home / ".config/gh/hosts.yml", dict.fromkeys((service.host, "127.0.0.1"), account))
    put(user_home / ".config/gh/config.yml", {"version": "1"})
    put(user_home / ".git-credentials", f"https://ana:{LOGIN}@{service.host}\n")
    settings = "[user]\nname = You\nemail = you@example.org\n[credential]\nhelper = store\n"
    put(user_home / ".gitconfig", f"{settings}[http]\nsslCAInfo = {service.authority}\n")
