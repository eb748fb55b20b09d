"""Tells a program's options from its operands."""

from collections.abc import Sequence
from functools import cache

from approvals.classifier.shell.syntax import Word

_DOCKER = "-H --host -c --context --config -l --log-level --tlscacert --tlscert --tlskey --url "
_DOCKER += "--connection --identity --root --namespace"
_KUBECTL = "-n --namespace --context --kubeconfig --cluster --user -s --server -c --container -f "
_KUBECTL += "--filename -l --selector -o --output --as --token --request-timeout --image"
_UV = "--from --with --with-requirements -p --python --project --directory --extra --group "
_UV += "--package --env-file --index --index-url --spec --with-editable --only-group "
_UV += "--no-group --extra-index-url --cache-dir --config-file"

#: Options that take the next word as their value. An option listed with `?` takes a value only
#: when it is attached, as in `sed -i.bak`.
_VALUED = {
    "ag": "-A -B -C -G -g --pager --ignore",
    "ansible": "-m --module-name -a --args -i --inventory -u --user -e -l --limit -f",
    "apt": "-o -t -c",
    "apt-get": "-o -t -c",
    "at": "-f -q -t",
    "aws": "--command",
    "az": "--scripts --command",
    "awk": "-F -v -f -i -e --file --include --source",
    "caffeinate": "-t -w",
    "chmod": "--reference",
    "chown": "--reference --from",
    "chroot": "--userspec --groups",
    "chrt": "-T -P -D --sched-runtime --sched-period --sched-deadline",
    "compose": "-f --file -p --project-name --profile --env-file --project-directory --ansi "
    "--progress --parallel",
    "conda": "-n --name -p --prefix --cwd",
    "container": "-e --env --env-file -u --user -w --workdir -v --volume --mount -p --publish "
    "--name --network --net --entrypoint -h --hostname -l --label -m --memory --cpus --platform "
    "--restart --device --cap-add --cap-drop --security-opt --add-host --gpus --pid --ipc --pull "
    "--tmpfs --shm-size --ulimit --volumes-from --link --dns --index --detach-keys --log-driver "
    "--log-opt --userns --group-add --runtime --expose -a --attach -c --cpu-shares --cpu-period "
    "--cpu-quota --cpuset-cpus --cpuset-mems --sysctl --network-alias --memory-swap --pids-limit "
    "--memory-reservation --memory-swappiness --oom-score-adj --cidfile --cgroupns --cgroup-parent "
    "--uts --ip --ip6 --mac-address --domainname --dns-search --dns-option --label-file "
    "--stop-signal --stop-timeout --storage-opt --volume-driver --annotation --blkio-weight "
    "--health-cmd --health-interval --health-retries --health-timeout --health-start-period "
    "--device-cgroup-rule --pod --secret --arch --isolation",
    "cp": "-t -S --target-directory --suffix",
    "crontab": "-u",
    "curl": "-o --output -d --data --data-binary --data-raw --data-urlencode --json -F --form -T "
    "--upload-file -H --header -X --request -u --user -A -e -b --cookie -c --cookie-jar -D "
    "--dump-header -w -m -x -K --config -E --cert --key --cacert --output-dir --unix-socket "
    "--netrc-file --url -r -C",
    "cut": "-d -f -c -b",
    "doas": "-u -C -a",
    "docker": _DOCKER,
    "env": "-u -C -S -a -P --unset --chdir --split-string --argv0",
    "exec": "-a",
    "fd": "-e -t -d -E --extension --type --max-depth --exclude",
    "fly": "-C --command",
    "flyctl": "-C --command",
    "flock": "-w -E -c --wait --timeout --conflict-exit-code --command",
    "gatehouse": "-p --profile",
    "gcloud": "--command",
    "git": (
        "-C -c -m -e -o --exec --git-dir --work-tree --namespace --message --exclude --push-option"
    ),
    "git rebase": "-x",
    "grep": "-e -f -A -B -C -m -d --regexp --file --include --exclude --exclude-dir",
    "heroku": "-a -r -s -e --app --remote --size --env",
    "head": "-n -c",
    "install": "-t -S -m -o -g --target-directory --suffix --mode --owner --group",
    "ionice": "-c -n -p -P -u --class --classdata --pid",
    "jq": "-f --indent",
    "killall": "-s -u -o -y --signal --user",
    "kubectl": _KUBECTL,
    "ln": "-t -S --target-directory --suffix",
    "ltrace": "-e -o -p -s -u",
    "make": "-C -f --directory",
    "man": "-P -H? -M -S --pager",
    "mkdir": "-m --mode",
    "mkfs": "-t -L -b -n -O -U -E",
    "mv": "-t -S --target-directory --suffix",
    "mysql": "-e -u -h -P -D -S -p? --execute --user --host",
    "nice": "-n --adjustment",
    "node": "-e -p -r --eval --print --require --import --loader --input-type",
    "npm": "-w --workspace --prefix --package",
    "npx": "-p --package -c --call -w --workspace --prefix",
    "nsenter": "-t -S -G --target --setuid --setgid",
    "parallel": "-j -n -N -I -S -a -L -P --jobs --colsep --max-args --joblog --delay --halt "
    "--timeout --retries --results --workdir --tmpdir --load --memfree",
    "perl": "-e -E -I -i? -M? -m? -F? -x? -d? -C?",
    "php": "-r -B -R -E -d -c -f -S -t",
    "pkexec": "--user",
    "pkill": "-u -U -g -G -P -s -t -F --signal --uid --euid --pidfile",
    "pnpm": "-C -F --dir --filter --package",
    "podman": _DOCKER,
    "poetry": "-C -P --directory --project",
    "proxychains": "-f",
    "psql": "-c -d -h -p -U -f -v -o --command --dbname --host --username --file",
    "python": "-c -e -m -W -X",
    "read": "-d -p -n -N -t -u -i",
    "mapfile": "-d -n -O -s -u -C -c",
    "readarray": "-d -n -O -s -u -C -c",
    "rg": "-e -f -A -B -C -m -g -t -T -r --regexp --file --glob --type --pre --hostname-bin",
    "rsync": "-e -f --rsh --exclude --include --filter --exclude-from --files-from --rsync-path",
    "ruby": "-e -I -r -C -i? -F? -W?",
    "runuser": "-u -g -G -c -s --user --group --command --shell",
    "scp": "-i -P -o -F -J -c -l -S",
    "screen": "-S -c -t -p",
    "script": "-c --command",
    "sed": "-e -f -l -i? --expression --file",
    "send-text": "-m -t -p --match --match-tab --pane-id --window --delay",
    "setpriv": "--reuid --regid --groups --inh-caps --bounding-set",
    "shred": "-n -s --iterations --size --random-source",
    "sort": "-o -k -t -T -S --output --compress-program",
    "ssh": "-B -b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -Q -R -S -W -w",
    "sshpass": "-p -f -d -P",
    "stdbuf": "-i -o -e --input --output --error",
    "strace": "-e -o -p -s -u -E -P -a",
    "su": "-c -s -g -G --command --session-command --shell --group",
    "sudo": "-u -g -h -p -C -D -R -T -U -r -t --user --group --host --prompt --close-from "
    "--chdir --chroot --command-timeout --other-user --role --type",
    "systemctl": "-H -M -t -p -s -n -o --host --machine --type --property --signal --state",
    "systemd-run": "-u -p -E -M -H --unit --property --setenv --on-active --on-calendar --uid "
    "--gid --description --slice --working-directory --nice --service-type --machine --host",
    "tail": "-n -c",
    "tar": "-f -C -T -X -I --file --directory --exclude --to-command --use-compress-program",
    "time": "-f -o --format --output",
    "timeout": "-k -s --kill-after --signal",
    "tmux": "-s -t -n -c -L -S -f -x -y -e",
    "tmux send-keys": "-t -N -c",
    "touch": "-d -t -r --date --reference",
    "truncate": "-s -r --size --reference",
    "unshare": "-S -G -R -w --setuid --setgid --root --wd",
    "unzip": "-d -x -P",
    "uv": _UV,
    "uvx": _UV,
    "pipx": _UV,
    "vagrant": "-c --command",
    "watch": "-n --interval",
    "wget": "-O -o -P -i -U -e --output-document --directory-prefix --post-file --body-file "
    "--post-data --header",
    "xargs": "-a -d -E -I -J -L -n -P -s -i? -l? -e? --arg-file --delimiter --max-args "
    "--max-procs --max-chars --process-slot-var",
    "yarn": "--cwd",
    "xvfb-run": "-n -s -e -f --server-args --server-num",
}
#: These do not accept `--rec` for `--recursive`, and have flags that begin another's name.
_NO_ABBREVIATIONS = frozenset(
    "aws az compose container curl docker gcloud kubectl node npm pnpm podman rg uv uvx".split()  # noqa: SIM905
)

Options = dict[str, list[str]]


@cache
def _valued(program: str) -> frozenset[str]:
    return frozenset(_VALUED[program].split())


def like(word: str, text: str) -> str:
    """`text`, with whatever is unknown about `word`."""
    if not isinstance(word, Word):
        return text
    result = Word(text)
    result.__dict__.update(word.__dict__)
    return result


def split(program: str, args: Sequence[str], *, stop_at: int = 0) -> tuple[Options, list[str]]:
    """Options by name, with clusters taken apart, and operands.

    With `stop_at`, that operand (counting from one) and all words after it are operands.
    """
    valued = _valued(program) if program in _VALUED else frozenset()
    options: Options = {}
    operands: list[str] = []
    rest = iter(args)
    for word in rest:
        if word[:1] != "-" or word == "-":
            operands.append(word)
            if len(operands) == stop_at:
                break
        elif word == "--":
            break
        elif word[1] == "-":
            name, equals, value = word.partition("=")
            if name not in valued and program not in _NO_ABBREVIATIONS:
                name = min((full for full in valued if full.startswith(name)), default=name)
            value = next(rest, "") if name in valued and not equals else like(word, value)
            options.setdefault(name, []).append(value)
        else:
            for after, letter in enumerate(word[1:], 2):
                name = "-" + letter
                if name in valued or name + "?" in valued:
                    detached = after == len(word) and name in valued
                    value = next(rest, "") if detached else like(word, word[after:])
                    options.setdefault(name, []).append(value)
                    break
                options.setdefault(name, []).append("")
    return options, operands + list(rest)


def values(options: Options, *names: str) -> list[str]:
    return [value for name in names for value in options.get(name, ())]
