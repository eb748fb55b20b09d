"""Reaching other machines through a tool that no other rule knows."""

from approvals.classifier.rules.rule import Rule
from approvals.classifier.shell.strangers import changes_machines, shell_arguments

RULES = (
    Rule(
        "shell on another machine",
        "signs in to another machine, or runs a command there",
        when=lambda call: shell_arguments(call) is not None,
        catches=(
            "tailscale ssh root@web uptime",
            "tsh --proxy a.example ssh web",
            "doctl compute ssh web",
            "pdsh -w web1,web2 uptime",
            "newtool root@web uptime",
        ),
        spares=("tailscale status", "which ssh", "grep -r ssh docs", "tsh ssh --help"),
    ),
    Rule(
        "change other machines",
        "seems to change a cluster, a server or a deployment",
        unless_flag="--dry-run",
        when=lambda call: changes_machines(call) and shell_arguments(call) is None,
        catches=(
            "omnictl cluster template sync -f a.yaml",
            "mise exec -- talosctl -n 10.0.0.2 upgrade-k8s",
            "newctl frobnicate web",
            "hcloud server reboot web",
            "argocd app sync shop",
            "wrangler deploy",
            "kops update cluster --yes",
            "nomad alloc exec 1a sh",
            "fab -H web restart",
            "flux reconcile source git shop",
            "cap production deploy",
            "rclone sync . backup:site",
        ),
        spares=(
            "omnictl get clusters",
            "omnictl cluster template validate -f a.yaml",
            "omnictl cluster template sync --dry-run",
            "playerctl pause",
            "make deploy",
            "flask --app app run",
            "newtool --name server restart",
            "jupyter server stop",
            "curl -H 'Accept: text/plain' a.example -o update",
            "rclone copy backup:site .",
            "./tasks.sh server restart",
        ),
    ),
)
KEYS = frozenset(rule.key for rule in RULES)
