"""GitLab's client."""

from approvals.classifier.relays.tables.common import (
    credential,
    destroy,
    help_of,
    local,
    read,
    write,
)
from core.config.relays import RelaySettings

_PAGES = "-p/--page= -P/--per-page="
_NO_ADDRESS = r"(?!.*://).*"
# A first part with a dot in it is taken for a host.
_PROJECT = r"[^/:.]+(?:/[^/:]+)*"
_NEW = "-t/--title= -d/--description= -a/--assignee= -l/--label= -m/--milestone= -y/--yes"
#: GitLab's API gives these out in full.
_SECRETS = r"variables|tokens?|triggers|hooks|secure_files|integrations|services|terraform|runners"
_WRITING = "writing issues and MRs"  # Opening, editing and commenting; never merging or closing.

RELAYS = (
    RelaySettings(
        program="glab",
        options=f"-R/--repo={_PROJECT}",
        elsewhere="--hostname=",
        elsewhere_variables="GITLAB_HOST GITLAB_URI GITLAB_*TOKEN GL_HOST GLAB_CONFIG_DIR",
        targets="--repo --remove-source-branch",
        verbs=(
            help_of("glab"),
            local(verb="help|version|completion", examples="glab version"),
            credential(
                verb="config get, variable get|list|ls|export, token, auth git-credential",
                examples=("glab config get token", "glab variable export"),
            ),
            credential(verb="auth status", needs="-t --show-token", examples="glab auth status -t"),
            credential(
                verb="api",
                any_operand=rf"(?i:.*(?:{_SECRETS})\b.*|/?(?:projects|groups)(?:/[^/]*)?/?)",
                examples=("glab api projects/:id/variables", "glab api projects/:id"),
            ),
            read(verb="auth status", examples="glab auth status"),
            read(
                verb="mr|issue|incident view|show",
                options=f"{_PAGES} -F/--output= -c/--comments -s/--system-logs",
                operands=_NO_ADDRESS,
                examples="glab mr view 7 --comments",
                unlike=("glab mr view 7 --web", "glab mr view -R example.com/a/b"),
            ),
            read(
                verb="mr|issue|incident list|ls",
                options=f"{_PAGES} -A/--all -c/--closed -a/--assignee= --author= -l/--label= "
                "-m/--milestone= --search= -g/--group= --output= -F= --merged --draft --reviewer= "
                "--source-branch= --target-branch= --order= --sort=",
                examples="glab mr list --assignee @me",
            ),
            read(
                verb="mr diff|approvers|issues",
                options="--color= --raw",
                operands=_NO_ADDRESS,
                examples="glab mr diff 7",
            ),
            read(
                verb="ci|pipeline list|status|trace",
                options="--page= --per-page= -P= -b/--branch= --status= --ref= --output= -F= "
                "--pipeline-id= --live --compact",
                examples=("glab ci status -b main", "glab ci trace 12"),
            ),
            read(
                verb="release|label|milestone|schedule list, release view",
                options=_PAGES,
                examples="glab release list",
            ),
            read(
                verb="repo view",
                options="-b/--branch=",
                operands=_PROJECT,
                examples="glab repo view a/b",
                unlike="glab repo view -F json",  # That holds the runners' token.
            ),
            read(
                verb="api",
                options="--paginate -i/--include --silent -X/--method=(?i:get|head)",
                # An escape could spell one of the words above. `%2F` is how a path is written.
                operands=r"(?!.*://|//|/?graphql|.*%(?!2[fF])|.*\.\.).*",
                examples="glab api projects/a%2Fb/merge_requests --paginate",
                unlike=("glab api projects/1/%76ariables", "glab api projects/1/issues -f a=b"),
            ),
            destroy(verb="* delete|del|archive|remove, auth logout", examples="glab mr delete 7"),
            write(
                verb="mr create|new",
                options=f"{_NEW} -b/--target-branch= -s/--source-branch= --draft --reviewer= "
                "--remove-source-branch --squash-before-merge --no-editor",
                session="verb",
                task=_WRITING,
                examples="glab mr create -t Fix -d Why --yes",
            ),
            write(
                verb="issue create|new",
                options=f"{_NEW} -c/--confidential --no-editor",
                session="verb",
                task=_WRITING,
                examples="glab issue create -t a -d b",
            ),
            write(
                verb="mr|issue note|comment",
                options="-m/--message=",
                operands=r"\d+",
                session="verb",
                task=_WRITING,
                examples="glab mr note 7 -m Done",
            ),
            write(
                verb="mr|issue update|close|reopen, mr approve|revoke, ci retry",
                options="-t/--title= -d/--description= -l/--label= -u/--unlabel= -a/--assignee= "
                "--ready --draft",
                operands=_NO_ADDRESS,
                any_operand=".+",
                examples="glab mr update 7 --ready",
            ),
            write(
                verb="mr merge|accept",
                options="-s/--squash -r/--rebase -d/--remove-source-branch -y/--yes -m/--message= "
                "--auto-merge --sha=",
                operands=_NO_ADDRESS,
                any_operand=".+",
                examples="glab mr merge 7 --squash --yes",
            ),
        ),
    ),
)
