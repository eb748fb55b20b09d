"""Docker, Compose and Podman."""

from approvals.classifier.relays.tables.common import (
    credential,
    destroy,
    elsewhere,
    local,
    read,
    unknown,
    write,
)
from core.config.relays import RelaySettings, VerbSettings

_LIST = "-a/--all -q/--quiet -f/--filter= --format= --no-trunc"
_LOGS = "-f/--follow -n/--tail= --since= --until= -t/--timestamps"
#: A template that names only these parts shows neither the environment nor the command.
_PART = (
    r"\.(?:State|Name|Id|ID|Image|Created|RestartCount|NetworkSettings|Mounts|Size|RepoTags"
    r"|RepoDigests|Architecture|Os|Config\.(?:Image|User|ExposedPorts|WorkingDir)|IPAddress"
    r"|HostConfig\.(?:RestartPolicy|PortBindings|Memory|NetworkMode|Binds)|Source|Destination)"
    r"(?:\.\w+)*"
)
_TEMPLATE = rf"(?=.*\{{\{{)(?:[^{{]|\{{\{{\s*(?:end|(?:(?:json|range)\s+)?{_PART})\s*\}}\}})*"
_PROJECT = (
    "-f/--file=FILE -p/--project-name= --profile= --env-file=FILE --project-directory=FILE "
    "--ansi= --progress="
)
_VARIABLES = "DOCKER_HOST DOCKER_CONTEXT DOCKER_CONFIG DOCKER_CERT_PATH COMPOSE_FILE COMPOSE_PRO*"
_TARGETS = "--file --project-name --project-directory --profile --env-file"
_DAEMON = "-H/--host= -c/--context= --config= --tls --tlsverify --tlscacert= --tlscert= --tlskey="


def _help(program: str) -> VerbSettings:
    # After `run IMAGE` or `exec NAME`, the flag belongs to the command in the container.
    return local(
        shape=r"(?!.* (?:run|exec|create) \w)(?: [a-z][\w-]*){0,3} --help| --version| -v| help.*",
        examples=f"{program} --help",
        unlike=f"{program} run alpine --help",
    )


def _compose(program: str, prefix: str) -> tuple[VerbSettings, ...]:
    """`prefix` is the word between the program and Compose's own verb, if there is one."""
    start = f"{program} {prefix}"
    return (
        local(
            verb=f"{prefix} config|version",
            before=_PROJECT,
            options="-q/--quiet --services --volumes --images --profiles --format= --short "
            "--no-interpolate",
            examples=f"{start} -f a.yml config --services",
        ),
        read(
            verb=f"{prefix} ps|ls|images|top|port",
            before=_PROJECT,
            options="-a/--all -q/--quiet --filter= --format= --no-trunc --services --status=",
            examples=f"{start} -f a.yml ps --format json",
            unlike=(f"{start} -f /home/user/.docker/config.json ps", f"{start} -p ps down"),
        ),
        read(
            verb=f"{prefix} logs",
            before=_PROJECT,
            options=f"{_LOGS} --no-color --no-log-prefix --index=",
            examples=f"{start} logs -f --tail 30 web",
        ),
        destroy(
            verb=f"{prefix} down|stop|restart|kill|rm",
            before=_PROJECT,
            examples=f"{start} -p shop down -v",
        ),
        write(
            verb=f"{prefix} up|start|build|pull|create",
            before=_PROJECT,
            options="-d/--detach --build --no-build --no-deps --force-recreate --no-recreate "
            "--wait --wait-timeout= --no-cache -q/--quiet --quiet-pull --pull[=]",
            session="verb",
            examples=f"{start} up -d --build web",
            unlike=(f"{start} up --renew-anon-volumes", f"{start} up --remove-orphans"),
        ),
        unknown(verb=f"{prefix} *", before=_PROJECT, examples=f"{start} -f a.yml exec web ls"),
    )


def _engine(program: str) -> tuple[VerbSettings, ...]:
    return (
        read(
            verb="ps|images, container|image|volume|network|context|service|node|pod ls|list|ps, "
            "buildx ls",
            options=f"{_LIST} -s/--size -l/--latest -n/--last= --digests",
            examples=(f"{program} ps -a --format '{{{{.Names}}}}'", f"{program} volume ls -q"),
            unlike=f"{program} --url tcp://example.com ps",
        ),
        read(
            verb="logs, container|service logs",
            options=f"{_LOGS} --details",
            examples=f"{program} logs --tail 50 web",
        ),
        read(
            verb="stats|port|diff|version|info|events, container stats|port|diff, "
            "system df|info|events, context show, volume|network inspect",
            options="--no-stream -a/--all --format= -f= --filter= --since= --until= -v/--verbose "
            "--no-trunc",
            examples=(f"{program} stats --no-stream", f"{program} system df -v"),
        ),
        read(
            shape=r"(?: container)? top \w[\w.-]*",  # More words would go to `ps`.
            examples=f"{program} top web",
            unlike=f"{program} top web axe",
        ),
        read(
            verb="inspect, container|image inspect",
            needs="-f --format",
            options=f"-f/--format={_TEMPLATE} --type=",
            examples=f"{program} inspect -f '{{{{.State.Health.Status}}}}' web",
            unlike=(
                f"{program} inspect -f '{{{{json .Config}}}}' web",
                f"{program} inspect -f '{{{{.State}}}}{{{{.}}}}' web",
                f"{program} inspect --format json web",
            ),
        ),
        credential(
            verb="inspect|history, container|image|service|secret|config inspect, image history, "
            "swarm join-token|unlock-key",
            examples=f"{program} inspect web",
        ),
        elsewhere(
            verb="login|logout, context use|create|update|import",
            examples=f"{program} context use prod",
        ),
        destroy(
            verb="rm|rmi|stop|restart|kill, container|pod stop|restart|kill, system reset, "
            "container|image|volume|network|system|builder|buildx|service|stack|secret|config|pod"
            "|context|node rm|remove|prune, swarm leave",
            examples=(f"{program} rm web", f"{program} system prune -af"),
        ),
        write(
            verb="start|pause|unpause|pull|push|tag, container start, image pull|push|tag, "
            "volume|network create",
            options="-q/--quiet --platform=",
            examples=(f"{program} start web", f"{program} pull alpine:3"),
        ),
        write(
            verb="build, image|buildx build",
            options="-t/--tag= -f/--file=FILE --build-arg=[^=]+=.* --target= --platform= "
            "--no-cache --pull -q/--quiet --progress= --label= --load",
            operands="FILE",
            examples=f"{program} build -t web:test .",
            unlike=(f"{program} build --push .", f"{program} build /home/user/.docker"),
        ),
        unknown(
            verb="run|exec|create|load|build, container run|exec|create, image load",
            options="--env-file=FILE --input=FILE --file=FILE -c= -H=",
            examples=f"{program} run --rm --env-file settings alpine sh -c ls",
        ),
    )


RELAYS = (
    RelaySettings(
        program="docker",
        elsewhere=_DAEMON,
        elsewhere_variables=_VARIABLES,
        targets=_TARGETS,
        verbs=(_help("docker"), *_compose("docker", "compose"), *_engine("docker")),
    ),
    RelaySettings(
        program="docker-compose",
        elsewhere=_DAEMON,
        elsewhere_variables=_VARIABLES,
        targets=_TARGETS,
        verbs=(_help("docker-compose"), *_compose("docker-compose", "")),
    ),
    RelaySettings(
        program="podman",
        elsewhere="--url= -c/--connection= --identity= -r/--remote --root= --runroot= --module=",
        elsewhere_variables="CONTAINER_HOST CONTAINER_CONNECTION CONTAINERS_*",
        targets="--file",
        verbs=(_help("podman"), *_engine("podman")),
    ),
)
