"""git's remote commands. The gateway is sent only their transport; a line has the usual forms."""

from approvals.classifier.relays.tables.common import destroy, local, read, write
from core.config.relays import RelaySettings

_PUSH = (
    "-u/--set-upstream -q/--quiet -v/--verbose --progress --no-progress --porcelain --atomic "
    "--verify --no-verify --follow-tags --no-follow-tags --thin --no-thin"
)
# `helper::address` starts a program.
_PLAIN = r"(?!-|[\w+.-]*::).*"

RELAYS = (
    RelaySettings(
        program="git",
        options="-C= --no-pager -P",
        elsewhere="-c= --config-env= --git-dir= --work-tree= --repo=",
        elsewhere_variables="GIT_SSH GIT_SSH_COMMAND GIT_ASKPASS GIT_PROXY_COMMAND",
        verbs=(
            local(
                shape=r" push(?: -[\w-]+)* (?:\.{0,2}/|\.{1,2}(?= |$)|file://).*"
                r"| push (?:-h|--help)",
                examples=("git push ../mirror.git main", "git push -f . a:b"),
                unlike="git push origin ./a",
            ),
            read(
                verb="push",
                needs="-n --dry-run",
                options=f"{_PUSH} -n/--dry-run -f/--force --force-with-lease[=] -d/--delete --tags",
                operands=_PLAIN,
                examples="git push --dry-run --force origin main",
                unlike=("git push -n --no-dry-run", "git push -o -n", "git push -n --exec=x"),
            ),
            destroy(
                verb="push",
                needs="-f --force --force-with-lease --mirror -d --delete --prune",
                options="-o/--push-option=",
                examples=("git push -uf origin a", "git push --force-with-lease=a:1 origin a"),
            ),
            destroy(
                verb="push",
                any_operand=r"(?:\+|:|0{40,}:).+",  # To push the null id is to delete.
                examples=(
                    "git push origin +main",
                    "git push origin :refs/heads/old",
                    f"git push origin {'0' * 40}:refs/heads/old",
                ),
            ),
            write(
                verb="push",
                options=_PUSH,
                operands=r"(?!-|[\w+.-]*::|:$)[^*]*",
                examples=(
                    "git push -u origin fix",
                    "git push https://example.com/a.git 0a1b:refs/heads/fix",
                ),
                unlike=("git push --all", "git push origin :", "git push --forc", "git push -o a"),
            ),
            read(
                verb="fetch|ls-remote",
                options="--symref --depth= --deepen= --shallow-since= --shallow-exclude= "
                "--unshallow --filter= --heads --tags --refs -q/--quiet -p/--prune",
                operands=_PLAIN,
                examples=("git ls-remote --symref git@example.com:a", "git fetch --depth=1 a 0a1b"),
                unlike=("git fetch --upload-pack=x a", "git ls-remote 'ext::sh -c x'"),
            ),
            local(
                shape=r"(?: -C \S+)? (?!push|fetch|ls-remote)[a-z][\w-]*(?: .*)?",
                examples=("git status -s", "git -C app commit -m push", "git pull --rebase"),
            ),
        ),
    ),
)
