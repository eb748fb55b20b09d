"""What each built-in relay is given beyond the caller's view."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from core.config.relays import RelaySettings


@dataclass(frozen=True)
class Login:
    """Relative paths start at the user's home. `{uid}` stands for the gateway's user."""

    paths: tuple[str, ...] = ()  # Folders are read-only, and files are copies.
    kept: tuple[str, ...] = ()  # Writable, since the program renews its tokens there.
    sockets: tuple[str, ...] = ()  # Or other paths of the system, shown where they are.
    variables: str = ""  # A pattern for the names that it gets from the gateway.
    moved: tuple[str, ...] = ()  # Variables that name a part of the login, or a socket.
    fixed: Mapping[str, str] = field(default_factory=dict)
    hosts: tuple[str, ...] = ()  # Beside those that servers.py finds in the login.
    remote: bool = False  # It is of no use without a network.
    processes: bool = False  # It sees the machine's.
    machine_network: bool = False
    unconfined: bool = False  # It is setgid, which no sandbox allows.
    shell_goes_back: bool = False  # Its aliases are run by the caller.
    #: A pattern for options by which the caller would choose code to run beside the login.
    voided_by: str = ""

    def plus(self, other: "Login") -> "Login":
        """With another program's too, which this one calls for its credentials."""
        return replace(
            self,
            paths=self.paths + other.paths,
            kept=self.kept + other.kept,
            variables=f"{self.variables}|{other.variables}",
            moved=self.moved + other.moved,
            fixed={**other.fixed, **self.fixed},
            hosts=self.hosts + other.hosts,
        )


_RUNTIME = "/run/user/{uid}"
_GH = Login(
    paths=(".config/gh",),
    variables=r"(GH|GITHUB)_(ENTERPRISE_)?TOKEN|GH_HOST",
    moved=("GH_CONFIG_DIR",),
    fixed={"GH_NO_UPDATE_NOTIFIER": "1", "GH_PROMPT_DISABLED": "1", "GH_PAGER": "cat"},
    remote=True,
    shell_goes_back=True,
)
_GLAB = Login(
    kept=(".config/glab-cli",),
    variables=r"GITLAB_(ACCESS_)?TOKEN|GITLAB_(API_)?HOST|GITLAB_URI|GL_HOST",
    fixed={"GLAB_CHECK_UPDATE": "false", "GLAB_SEND_TELEMETRY": "false", "GLAB_PAGER": "cat"},
    remote=True,
    shell_goes_back=True,
)
_GIT = Login(
    paths=(".gitconfig", ".config/git", ".git-credentials", ".netrc", ".ssh"),
    kept=(".cache/git/credential", ".git-credential-cache"),
    variables="GIT_SSL_CAINFO",
    moved=("SSH_AUTH_SOCK",),
    remote=True,
)
_KUBECTL = Login(
    paths=(".kube",),
    moved=("KUBECONFIG",),
    fixed={"KUBECACHEDIR": "{cache}/kube"},
    remote=True,
    voided_by=r"--(kubeconfig|kuberc|enable-(exec|helm|alpha-plugins)|helm-command|exec-command)",
)
_HELM = replace(
    _KUBECTL,
    kept=(".config/helm", ".cache/helm"),
    variables=r"HELM_(NAMESPACE|KUBECONTEXT|DRIVER)",
    voided_by=r"--(kubeconfig|post-renderer|(registry|repository)-config)",
)
_DOCKER = Login(
    paths=(".docker",),
    sockets=("/run/docker.sock", f"{_RUNTIME}/docker.sock"),
    variables=r"DOCKER_(HOST|CONTEXT|TLS_VERIFY|API_VERSION)",
    moved=("DOCKER_HOST",),
    fixed={"BUILDX_CONFIG": "{cache}/buildx"},
    hosts=("auth.docker.io",),
    voided_by="--config",
)
_SYSTEMD = Login(
    sockets=(
        *("/run/systemd", "/run/dbus/system_bus_socket"),
        *(f"{_RUNTIME}/bus", f"{_RUNTIME}/systemd"),
    ),
    fixed={"XDG_RUNTIME_DIR": _RUNTIME},
    processes=True,
)
_MACHINE = Login(processes=True, machine_network=True)  # For programs that only look.

BUILT_IN = {
    "gh": _GH,
    "glab": _GLAB,
    "git": _GIT.plus(_GH).plus(_GLAB),  # Either may be its credential helper.
    "kubectl": _KUBECTL,
    "helm": _HELM,
    "docker": _DOCKER,
    "docker-compose": replace(_DOCKER, paths=()),
    "podman": Login(
        sockets=("/run/podman/podman.sock", f"{_RUNTIME}/podman/podman.sock"),
        paths=(".config/containers",),
        moved=("CONTAINER_HOST",),
        fixed={"XDG_RUNTIME_DIR": _RUNTIME},
    ),
    **dict.fromkeys(("systemctl", "timedatectl", "hostnamectl"), _SYSTEMD),
    "journalctl": Login(sockets=("/run/log/journal", "/run/systemd/journal"), processes=True),
    "crontab": Login(unconfined=True),
    **dict.fromkeys(("ps", "pgrep", "pidof", "pstree", "top", "lsof", "ss", "netstat"), _MACHINE),
    "aws": Login(
        paths=(".aws",),
        kept=(".aws/sso/cache", ".aws/cli/cache"),
        variables=r"AWS_(?!PAGER)\w+",
        moved=("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE"),
        fixed={"AWS_PAGER": ""},
        hosts=("*.amazonaws.com", "*.api.aws"),
        remote=True,
    ),
    "gcloud": Login(
        kept=(".config/gcloud",),
        variables=r"CLOUDSDK_(?!CONFIG)\w+",
        fixed={"CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true"},
        hosts=("*.googleapis.com",),
        remote=True,
        voided_by=r"--(flags-file|ssh-flag|scp-flag)",
    ),
    "az": Login(
        kept=(".azure",),
        paths=(".azure/cliextensions",),
        variables="REQUESTS_CA_BUNDLE",
        fixed={"AZURE_CORE_COLLECT_TELEMETRY": "no", "AZURE_EXTENSION_USE_DYNAMIC_INSTALL": "no"},
        hosts=("management.azure.com", "login.microsoftonline.com", "graph.microsoft.com"),
        remote=True,
    ),
}
#: What a kubeconfig may run for its token -> whose login that needs.
TOKEN_PLUGINS = {"aws": "aws", "gke-gcloud-auth-plugin": "gcloud", "kubelogin": "az"}


def login_of(settings: RelaySettings) -> Login:
    if settings.program in BUILT_IN:
        return BUILT_IN[settings.program]
    return Login(
        paths=tuple(path[2:] for path in settings.login if path.startswith("~/")),
        sockets=(*(path for path in settings.login if path.startswith("/")), *settings.sockets),
        variables="|".join(settings.variables),
        hosts=settings.hosts,
        remote=bool(settings.hosts),
    )
