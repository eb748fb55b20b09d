"""Resolves the paths in a command, and says what kind of place each one is.

| Zone | Meaning |
|---|---|
| outside | Not known to be in a writable or temporary folder |
| hidden | Out of the sandbox's sight |
| vital | The root, a top system folder or a home, or everything in one |
| config, system | Under `/etc`; programs, the kernel's settings and services' data |
| disk, system-disk | A block device; one that probably holds the running system |
| blank | `/dev/zero` and the random devices |
| login | Decides who can sign in, or what runs when they do |
| secret | Private keys and stored credentials |
| project-config, dotenv | A `.env` or `config.yaml`; the former only |
| hermes | A Hermes installation's settings |
| gateway, above-gateway | The gateway's own files; a folder that holds them |
| gateway-private | Those files, less any code of the gateway that lies in the workspace |
| gateway-home, gateway-secret | The folder with its tokens and records; one of those files |

Only the text is read: the file system is never consulted, so symbolic links are not followed.
"""

import posixpath
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

from approvals.actions import Site

UNKNOWN_DIRECTORY = "$PWD"
MAX_PATH = 4096

_START = re.compile(r"~[\w.+-]*(?=/|$)|\$(?:(\w++)|\{(\w++)(?::?[-?=][^}]*)?\}|\((pwd)\))|`(pwd)`")
_ALIASED_ROOT = re.compile(r"^(?:/proc/[^/]+/root|/private(?=/(?:etc|var|tmp)\b))+(?=/|$)")
_WILDCARD = re.compile(r"[*?\[]")
_TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm")
_HARMLESS_DEVICE = re.compile(
    r"/dev/(?:null|zero|full|u?random|tty|std\w+|fd/\d+|(?:tcp|udp)/.*)|/proc/self/fd/\d+"
)
_DISK = re.compile(
    r"/dev/(?:(?:[shv]|xv)d[a-z*?\[$]|sd$|nvme|mmcblk|md[0-9/]|dm-|mapper/|r?disk|root$|loop[0-9]"
    r"|nbd|mtd|k?mem$|block/|vg)"
)
_SYSTEM_DISK = re.compile(
    r"/dev/(?:root|(?:[shv]|xv)d[a*?][0-9*]*|nvme0n1(?:p\d+)?|mmcblk0(?:p\d+)?|r?disk0(?:s\d+)?"
    r"|mapper/.*root)"
)
_VITAL = "/bin /boot /dev /etc /home /lib /lib64 /root /sbin /usr /usr/bin /usr/lib /var /Users"
_SYSTEM = (
    "/bin /boot /lib /lib64 /sbin /usr/bin /usr/lib /usr/sbin /proc/sys /proc/sysrq-trigger "
    "/var/spool/cron /System /Library/LaunchDaemons"
)
_LOGIN = (
    ".ssh .bashrc .bash_profile .bash_login .profile .zshrc .zshenv .zprofile .netrc .pgpass "
    ".npmrc .pypirc .git-credentials .aws .gnupg .kube/config .docker/config.json .config/systemd "
    ".config/autostart .config/fish/config.fish .claude.json .claude/.credentials.json "
    ".codex/auth.json .gemini/oauth_creds.json"
)
_SECRETS = (
    ".netrc .pgpass .my.cnf .npmrc .pypirc .git-credentials .vault-token .aws/credentials .aws/sso "
    ".kube/config .docker/config.json .config/gh/hosts.yml .config/gcloud .azure .gnupg "
    ".password-store .cargo/credentials.toml .terraform.d/credentials.tfrc.json .hermes/.env "
    ".hermes/auth.json .local/share/keyrings Library/Keychains .env .pki .Xauthority .oci .s3cfg "
    ".config/doctl .config/containers/auth.json .config/rclone .modal.toml .config/glab-cli "
    ".local/share/com.vercel.cli .config/git/credentials .cargo/credentials .gem/credentials "
    ".config/op .config/sops .cache/huggingface/token .mozilla .config/google-chrome "
    ".config/chromium .claude.json .claude/.credentials.json .codex/auth.json .gemini/.env "
    ".gemini/oauth_creds.json .gemini/mcp-oauth-tokens.json .config/pypoetry/auth.toml "
    ".local/share/uv/credentials .config/pnpm/auth.ini .m2/settings-security.xml "
    ".config/composer/auth.json .composer/auth.json"
)
#: Taken whole, these give away a secret. Most of what is in them is none.
_AROUND_SECRETS = ("/.claude", "/.codex", "/.gemini", "/.hermes", "/.docker", "/.config/gh")
_SECRET_NAME = re.compile(
    r"/\.ssh(?:/(?!known_hosts|config$|config\.d|authorized_keys).*(?<!\.pub))?$"
    r"|/id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)?$|/\.(?:aws|kube)$"
    r"|^\$\{?(?:CLAUDE_CONFIG_DIR\}?/\.credentials|CODEX_HOME\}?/auth)\.json$"
    r"|^/etc/(?:g?shadow-?|ssh/ssh_host_\w+_key|ssl/private(?:/.*)?)$|^/proc/(?!self/).*/environ$"
)
_DOTENV = re.compile(r"\.env(?!.*(?:example|sample))(?:\..*)?")
_OTHER_HOME = re.compile(r"/(?:home|Users)/[^/]+|/root(?=/|$)")
_SERVICE_FILE = re.compile(r"/(?:systemd/.*gatehouse-gateway|Launch(?:Agents|Daemons)/.*gatehouse)")
_GATEWAY_SECRETS = (".env", "state.db", "state.db-wal", "auth.json")
#: By their first name under a gateway's home. Its settings may hold tokens too.
_SECRET_IN_HOME = (
    ".env* config.yaml* config.yml* state.db* control.key *.key tokens backups sandboxes mcp "
    "mcp-tokens auth .anthropic_oauth.json api*token* webhook_subscriptions.json vault "
    "browser-profile pairing sessions cron audit* console*"
)


def _component_matches(name: str, pattern: str) -> bool:
    if name == pattern:
        return True
    hides = name[:1] == "." and pattern[:1] != "."
    wild = len(pattern) < 256 and _WILDCARD.search(pattern) is not None
    return wild and not hides and fnmatchcase(name, pattern)


def _is_secret_in_home(parts: list[str]) -> bool:
    first = parts[0].lower()
    if _component_matches("profiles", first) and (len(parts) < 3 or _is_secret_in_home(parts[2:3])):
        return True
    return any(
        fnmatchcase(first, secret) or _component_matches(secret.replace("*", ""), first)
        for secret in _SECRET_IN_HOME.split()
    )


class _Roots:
    """A set of folders or files, against which a path with wildcards can be tested."""

    def __init__(self, roots: Iterable[str]) -> None:
        self.roots = tuple(root.rstrip("/") + "/" for root in roots)
        self._split = [root[:-1].split("/") for root in self.roots]
        self._tops = {top for root in self._split for top in root[1:2]}
        self._holders = {
            "/".join(root[:length]) for root in self._split for length in range(1, len(root) + 1)
        }

    def depth(self, path: str) -> int:
        """The length of the longest root that certainly holds the path, or 0."""
        path += "/"
        if not path.startswith(self.roots):
            return 0
        return max(map(len, filter(path.startswith, self.roots)))

    def may_hold(self, path: str, wild: bool) -> bool:
        if not wild:
            return (path + "/").startswith(self.roots)
        parts = path.split("/")
        if parts[1:] and parts[1] not in self._tops and not _WILDCARD.search(parts[1]):
            return "/" in self.roots
        return any(
            len(root) <= len(parts) and all(map(_component_matches, root, parts))
            for root in self._split
        )

    def beneath(self, path: str) -> Iterable[list[str]]:
        """The rest of the path, for each root that it may lie under."""
        parts = path.split("/")
        for root in self._split:
            if len(root) < len(parts) and all(map(_component_matches, root, parts)):
                yield parts[len(root) :]

    def may_be_inside(self, path: str) -> bool:
        if not _WILDCARD.search(path):
            return path.rstrip("/") in self._holders
        parts = path.rstrip("/").split("/")
        return any(
            len(root) >= len(parts) and all(map(_component_matches, root, parts))
            for root in self._split
        )


class Zones:
    def __init__(self, site: Site) -> None:
        self.home = home = site.user_home.rstrip("/") or "/"
        self._gateway_home = f"{home}/.gatehouse"
        self._starts = {
            "HOME": home,
            "~": home,
            "~root": "/root",
            "~" + posixpath.basename(home): home,
            "GATEHOUSE_HOME": self._gateway_home,
            "HERMES_HOME": f"{home}/.hermes",
            "XDG_CONFIG_HOME": f"{home}/.config",
            "XDG_CACHE_HOME": f"{home}/.cache",
            "TMPDIR": "/tmp",
        }
        self._writable = _Roots(path for path in site.writable if path not in _TEMPORARY)
        self._temporary = _Roots((*_TEMPORARY, f"{home}/.cache"))
        self._hidden = _Roots(site.hidden)
        self._visible = _Roots((*site.writable, *site.readable))
        self._gateway = _Roots((*site.gateway_paths, self._gateway_home))
        self._gateway_homes = _Roots(
            (self._gateway_home, *(p for p in site.gateway_paths if self._hidden.depth(p)))
        )
        self._home = _Roots([home])
        self._vital = _Roots((*_VITAL.split(), home))
        self._config = _Roots(["/etc"])
        self._system = _Roots(_SYSTEM.split())
        self._login = _Roots("/" + name for name in _LOGIN.split())
        self._secrets = _Roots("/" + name for name in _SECRETS.split())
        self.of = lru_cache(maxsize=512)(self._of)

    def resolve(self, word: str, directory: str) -> str:
        """An absolute path if the start of it is known."""
        if word[0] in "~$`" and (match := _START.match(word)):
            name = match[match.lastindex or 0]
            start = directory if name in ("PWD", "pwd", "~+") else self._starts.get(name)
            if start is None and name[0] == "~":
                start = UNKNOWN_DIRECTORY if name == "~-" else "/home/" + name[1:]
            word = word if start is None else start + word[match.end() :]
        elif word[0] not in "/$`" and word[:2] != "{}":
            word = f"{directory}/{word}"
        if word[0] != "/":
            return re.sub(r"(?:/\.)+(?=/)", "", word[:MAX_PATH])
        if "/pr" not in word:  # Neither `/proc/1/root` nor `/private`.
            return posixpath.normpath("/" + word.lstrip("/"))[:MAX_PATH]
        path = posixpath.normpath("/" + _ALIASED_ROOT.sub("", word).lstrip("/"))
        return (_ALIASED_ROOT.sub("", path) or "/")[:MAX_PATH]

    def _of(self, path: str, *, remote: bool = False) -> frozenset[str]:
        wild = bool(_WILDCARD.search(path))
        name = path.rpartition("/")[2]
        own = 0 if remote else self._writable.depth(path)
        zones = set(self._gateway_zones(path, name, wild, own))
        if _SECRET_NAME.search(path) and not (own and name.startswith("id_")):
            zones.add("secret")
        if name == "config.yaml" or _DOTENV.fullmatch(name):
            zones.add("hermes" if "/.hermes/" in path else "project-config")
            zones.update(["dotenv"] * (name != "config.yaml"))
        if not remote and self._hidden.depth(path) > self._visible.depth(path):
            zones.add("hidden")
        if _HARMLESS_DEVICE.fullmatch(path):
            return frozenset(["blank"] if name in ("zero", "random", "urandom") else [])
        # A home under /tmp is still a home.
        if not own and (remote or self._temporary.depth(path) <= self._home.depth(path)):
            zones.add("outside")
        if path[0] != "/":
            return frozenset(zones)
        other = _OTHER_HOME.match(path)
        home = self.home if self._home.depth(path) else other[0] if other else None
        if home and self._login.may_hold(path[len(home) :], wild):
            zones.add("login")
        if home and self._secrets.may_hold(path[len(home) :], wild):
            zones.add("secret")
        if home and path[len(home) :] in _AROUND_SECRETS:
            zones.add("secret")
        if home and wild and _component_matches(".ssh", path[len(home) + 1 :].partition("/")[0]):
            zones.update(() if name.endswith(".pub") else ("secret",))
        whole = re.sub(r"(?:/\.?\*+)+$", "", path) if wild else path
        if not whole or whole == self.home or self._is_vital(whole):
            zones.add("vital")
        if not own:
            zones.update(self._system_zones(path, wild))
        return frozenset(zones)

    def _is_vital(self, path: str) -> bool:
        if path.count("/") > 1:
            return path + "/" in self._vital.roots
        return path not in _TEMPORARY and self._vital.may_be_inside(path)

    def _system_zones(self, path: str, wild: bool) -> Iterable[str]:
        if self._config.may_hold(path, wild):
            yield "config"
        elif self._system.may_hold(path, wild) and not self._home.depth(path):
            yield "system"
        elif _DISK.match(path):
            yield "disk"
            if _SYSTEM_DISK.fullmatch(path):
                yield "system-disk"

    def _gateway_zones(self, path: str, name: str, wild: bool, own: int) -> Iterable[str]:
        # A workspace inside the gateway's folder is free; a gateway inside a workspace is not.
        depth = self._gateway.depth(path)
        if depth and own >= depth:
            return
        elsewhere = not own and ("/.gatehouse/" in path + "/" or _SERVICE_FILE.search(path))
        if depth or elsewhere or (wild and self._gateway.may_hold(path, wild)):
            yield "gateway"
            is_home = name == ".gatehouse" or path + "/" in self._gateway_homes.roots
            in_home = elsewhere or self._gateway_homes.may_hold(path, wild)
            # A loaded skill and its credential files are lent to commands, read-only.
            lent = not wild and self._visible.depth(path) > self._gateway_homes.depth(path) > 0
            if (in_home or not own) and not lent:
                yield "gateway-private"
            if is_home or (in_home and "/profiles/" in path[: -len(name)][-10:]):
                yield "gateway-home"
            in_other_home = path.partition("/.gatehouse/")[2].split("/")
            if (
                name.startswith((".env", "state.db"))
                or (in_home and any(_component_matches(file, name) for file in _GATEWAY_SECRETS))
                or any(map(_is_secret_in_home, self._gateway_homes.beneath(path)))
                or (elsewhere and _is_secret_in_home(in_other_home))
            ):
                yield "gateway-secret"
        elif path.removesuffix("/*") not in _TEMPORARY and self._gateway.may_be_inside(path):
            yield "above-gateway"


@lru_cache(maxsize=64)
def zones_for(site: Site) -> Zones:
    return Zones(site)
