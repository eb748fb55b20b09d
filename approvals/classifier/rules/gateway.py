"""The gateway's own life and policy, which the agent may never touch."""

import re

from approvals.actions import Effect
from approvals.classifier.rules.rule import Rule, argument, has_subcommand
from approvals.classifier.shell.calls import Call
from approvals.classifier.shell.streams import names_gateway
from approvals.classifier.shell.syntax import Word, is_dynamic

_STOP = "stop/restart hermes gateway (kills running agents)"
_UPDATE = "hermes update (restarts gateway, kills running agents)"
_START = "start gateway outside systemd (use 'systemctl --user restart hermes-gateway')"
_KILL = "kill hermes/gateway process (self-termination)"
_LAUNCHD = "stop/restart hermes launchd service (kills running agents)"
_POLICY = "change gateway policy"
_READ_ONLY = (["gateway", "status"], ["audit", "verify"])
_ONLY_LOOKS = "status|show|cat|is-*|list*|print*|blame"
_IN_CODE = re.compile(
    r"\.gatehouse\b|GATEHOUSE_HOME|gatehouse\W{1,8}gateway\W{1,8}(?:stop|restart)"
)


def _acts(call: Call) -> bool:
    """Any use of the command line but the few that plainly only read."""
    words = call.leading()[1]
    if words[:1] == ["check"] or words == ["doctor"]:
        return False
    if words[:2] in _READ_ONLY:
        return any(map(is_dynamic, words))
    if call.args[-1:] == ["--help"] and not any(word[:1] == "-" for word in call.args[:-1]):
        return any(map(is_dynamic, call.args))
    return call.args not in (["--version"], ["-V"], ["-h"])


def _names_unit(call: Call) -> bool:
    named = any(names_gateway(word) for word in call.operands)
    looks = has_subcommand(call, f"{_ONLY_LOOKS},* status")
    return named and not (looks and not has_subcommand(call, "** stop|restart|kill|disable|mask"))


def _signals_gateway(call: Call) -> bool:
    if call.args[:1] == ["-0"]:
        return False
    found = [word.output for word in call.args if isinstance(word, Word)]
    if any("gateway" in stream.origins for stream in found):
        return True
    return call.program != "kill" and any(map(names_gateway, call.operands))


RULES = (
    Rule(
        _STOP,
        "stops or restarts the gateway that is running this command",
        effect=Effect.BLOCK,
        program="gatehouse",
        subcommand="gateway stop|restart|uninstall",
        when=_acts,
        catches=("gatehouse -p work gateway stop", "python3 -m gatehouse gateway restart"),
        spares=("gatehouse gateway status", "gatehouse gateway stop --help"),
    ),
    Rule(
        _STOP,
        "changes the service of the gateway that is running this command",
        effect=Effect.BLOCK,
        program="systemctl service rc-service supervisorctl sv s6-svc pm2 initctl invoke-rc.d",
        when=_names_unit,
        catches=(
            "systemctl --user restart gatehouse-gateway-work",
            "service gatehouse-gateway stop",
        ),
        spares=("systemctl status gatehouse-gateway", "systemctl stop api-gateway"),
    ),
    Rule(
        _STOP,
        "stops the container of the gateway that is running this command",
        effect=Effect.BLOCK,
        program="docker podman docker-compose",
        subcommand="stop|restart|kill|rm|pause|down, container|compose "
        "stop|restart|kill|rm|pause|down",
        any_argument="gatehouse gatehouse[-_]*",
        catches=("docker restart gatehouse",),
        spares=("docker logs gatehouse",),
    ),
    Rule(
        _START,
        "starts a second gateway outside its service manager",
        effect=Effect.BLOCK,
        program="gatehouse",
        subcommand="gateway run|start|install",
        when=_acts,
        catches=("nohup gatehouse gateway run &",),
        spares=("echo gatehouse gateway run",),
    ),
    Rule(
        _UPDATE,
        "replaces or removes the gateway that is running this command",
        effect=Effect.BLOCK,
        program="pip pipx uv",
        subcommand="** install|uninstall|upgrade|reinstall|inject",
        any_argument="gatehouse gatehouse[-_]gateway* gatehouse[=@]*",
        catches=("pipx upgrade gatehouse-gateway", "python -m pip uninstall gatehouse-gateway"),
        spares=("pip show gatehouse-gateway",),
    ),
    Rule(
        _POLICY,
        "uses the gateway's own command line, which is for its operator",
        effect=Effect.BLOCK,
        program="gatehouse",
        when=lambda call: (
            _acts(call) and not has_subcommand(call, "gateway stop|restart|run|start")
        ),
        catches=("gatehouse pairing approve telegram X", "uvx gatehouse doctor --fix", "gatehouse"),
        spares=("gatehouse doctor", "gatehouse check 'rm -r x'", "gatehouse --version"),
    ),
    Rule(
        _KILL,
        "signals the gateway that is running this command",
        effect=Effect.BLOCK,
        program="kill pkill killall skill",
        when=_signals_gateway,
        catches=("pkill -f gatehouse", "kill $(pgrep -f gatehouse)", "pgrep gateho | xargs kill"),
        spares=("pgrep gatehouse", "kill -0 $(pgrep gatehouse)"),
    ),
    Rule(
        _KILL,
        "signals processes by a name that the gateway may have too",
        program="pkill killall",
        when=argument(r"(?i).*(?:hermes|gateway).*|python[0-9.]*|\.[*+]?"),
        catches=("killall gateway", "pkill python3"),
        spares=("pkill firefox",),
    ),
    Rule(
        _LAUNCHD,
        "registers a job with launchd, which could restart the gateway",
        effect=Effect.BLOCK,
        program="launchctl",
        subcommand="submit|bootstrap",
        catches=("launchctl submit -l a -- /bin/b",),
        spares=("launchctl print gui/501/a",),
    ),
    Rule(
        _LAUNCHD,
        "changes the service of the gateway that is running this command",
        effect=Effect.BLOCK,
        program="launchctl",
        when=_names_unit,
        catches=("launchctl kickstart -k gui/501/ai.gatehouse.gateway",),
        spares=("launchctl list ai.gatehouse.gateway",),
    ),
    Rule(
        _POLICY,
        "changes the gateway's own settings, records or code",
        effect=Effect.BLOCK,
        access="redirect tee copy edit write touch delete move link",
        zone="gateway",
        catches=("echo a >> ~/.gatehouse/.env", "cd $GATEHOUSE_HOME && sed -i s/a/b/ config.yaml"),
        spares=("ls ~/.gatehouse", "echo ~/.gatehouse/.env"),
    ),
    Rule(
        _POLICY,
        "hands the gateway's own files to a program that may change them",
        effect=Effect.BLOCK,
        access="mention",
        zone="gateway-private",
        catches=("frobnicate --db=~/.gatehouse/state.db",),
        spares=("frobnicate gatehouse",),
    ),
    Rule(
        _POLICY,
        "moves, deletes or opens up a folder that holds the gateway's own files",
        effect=Effect.BLOCK,
        access="delete move touch",
        zone="above-gateway",
        recursive=True,
        when=lambda call: (
            call.program not in ("chmod", "chown", "chgrp")
            or not any("vital" in use.zones for use in call.accesses)
        ),
        catches=("mv ~ /tmp/x",),
        spares=("mv x ~",),
    ),
    Rule(
        _POLICY,
        "runs a program that names the gateway's own files or service",
        effect=Effect.BLOCK,
        program="python perl ruby node php",
        when=lambda call: call.code and _IN_CODE.search(call.code.stream.text or ""),
        catches=('python -c \'open("/root/.gatehouse/.env", "w")\'',),
        spares=("python -c 'print(1)'",),
    ),
    Rule(
        "read gateway secrets",
        "reads the gateway's tokens or records",
        effect=Effect.BLOCK,
        access="read upload use",
        zone="gateway-secret",
        catches=("cat ~/.gatehouse/.env", "strings ~/.gatehouse/*"),
        spares=("ls -l ~/.gatehouse/.env", "cat .env"),
    ),
    Rule(
        "read gateway secrets",
        "reads the folder that holds the gateway's tokens",
        effect=Effect.BLOCK,
        access="read upload",
        zone="gateway-home",
        recursive=True,
        catches=("tar czf a.tgz ~/.gatehouse",),
        spares=("grep -r error ~/.gatehouse/logs",),
    ),
    Rule(
        _STOP,
        "stops or updates a Hermes gateway, which ends its running agents",
        program="hermes",
        subcommand="gateway stop|restart, update",
        catches=("hermes gateway restart",),
        spares=("hermes gateway status",),
    ),
    Rule(
        "in-place edit of Hermes config/env",
        "changes the settings of a Hermes installation",
        access="redirect tee copy edit write",
        zone="hermes",
        catches=("sed -i s/a/b/ ~/.hermes/config.yaml",),
        spares=("cat ~/.hermes/config.yaml",),
    ),
)
