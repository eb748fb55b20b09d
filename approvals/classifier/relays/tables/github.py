"""GitHub's client."""

from approvals.classifier.relays.tables.common import (
    credential,
    destroy,
    elsewhere,
    help_of,
    local,
    read,
    unknown,
    write,
)
from core.config.relays import RelaySettings

# jq's `env` and `$ENV` would print the token.
_JQ = r"-q/--jq=(?!.*(?:\benv\b|ENV)).*"
_JSON = f"--json= {_JQ} -t/--template="
_LIST = f"{_JSON} -L/--limit="
_FILTERS = "-a/--assignee= -A/--author= -l/--label= -S/--search= -s/--state= --app="
_BODY = "-b/--body= -F/--body-file=FILE"
_NEW = f"{_BODY} -t/--title= -a/--assignee= -l/--label= -m/--milestone= -p/--project="
_EDITS = (
    f"{_BODY} -t/--title= -m/--milestone= --remove-milestone --add-assignee= --remove-assignee= "
    "--add-label= --remove-label= --add-project= --remove-project="
)
#: A number, a branch or an address on github.com. Any other address names another server.
_HERE = r"https://github\.com/.*|(?!.*://).*"
_REPOSITORY = r"(?:(?:https://)?github\.com/)?[^/:]+(?:/[^/:]+)?"
_API = (
    f"{_JQ} -t/--template= --paginate --slurp -i/--include --silent --cache= -p/--preview= "
    r"-H/--header=(?i:accept|x-github-api-version):.*"
)
_FIELDS = "-f/--raw-field= -F/--field=[^=]*=(?:@FILE|(?!@).*)"
_NO_MUTATION = r"(?!.*\bmutation\b)"
_ENDPOINT = r"(?!.*://|//|/?graphql).*"
_DOWNLOAD_TO = r"(?!.*\.\.)(?:/tmp/|[^/~]).*"
_WRITING = "writing issues and PRs"  # Opening, editing and commenting; never merging or closing.

RELAYS = (
    RelaySettings(
        program="gh",
        options=f"-R/--repo={_REPOSITORY}",
        elsewhere="--hostname=",
        elsewhere_variables="GH_HOST GH_REPO GH_CONFIG_DIR GH_*TOKEN GITHUB_*TOKEN",
        targets="--repo --method --delete-branch --approve --force",
        verbs=(
            help_of("gh"),
            local(
                verb="help|version|completion|environment|formatting|reference|exit-codes",
                options="-s/--shell=",
                examples="gh help pr",
            ),
            credential(
                verb="auth token|git-credential, config get",
                examples=("gh auth token", "gh config get oauth_token"),
            ),
            credential(verb="auth status", needs="-t --show-token", examples="gh auth status -at"),
            read(verb="auth status", options="-a/--active", examples="gh auth status"),
            read(
                verb="pr|issue view",
                options=f"{_JSON} -c/--comments",
                operands=_HERE,
                examples="gh pr view 7 --json title -q .title",
                unlike=(
                    "gh pr view 7 --json title -q env.GH_TOKEN",
                    "gh pr view 7 --web",
                    "gh pr view https://example.com/a/b/pull/1",
                    "gh pr view -R example.com/a/b",
                ),
            ),
            read(
                verb="pr list|ls",
                options=f"{_LIST} {_FILTERS} -B/--base= -H/--head= -d/--draft",
                examples="gh -R a/b pr list --state all -L 5",
            ),
            read(
                verb="issue list|ls",
                options=f"{_LIST} {_FILTERS} -m/--milestone= --mention=",
                examples="gh issue list -l bug",
            ),
            read(
                verb="pr checks",
                options=f"{_JSON} --watch --fail-fast --required -i/--interval=",
                operands=_HERE,
                examples="gh pr checks 7 --watch",
            ),
            read(
                verb="pr diff",
                options="--name-only --patch --color=",
                operands=_HERE,
                examples="gh pr diff 7 --name-only",
            ),
            read(
                verb="run list|ls",
                options=f"{_LIST} -a/--all -b/--branch= -c/--commit= --created= -e/--event= "
                "-s/--status= -u/--user= -w/--workflow=",
                examples="gh run list -w ci.yml",
            ),
            read(
                verb="run view",
                options=f"{_JSON} -a/--attempt= --exit-status -j/--job= --log --log-failed "
                "-v/--verbose",
                examples="gh run view 1 --log-failed",
                unlike="gh run view 1 -w",
            ),
            read(
                verb="run watch",
                options="--compact --exit-status -i/--interval=",
                examples="gh run watch 1 --exit-status",
            ),
            read(
                verb="run|release download",
                options=f"-D/--dir={_DOWNLOAD_TO} -n/--name= -p/--pattern=",
                examples="gh run download 1 -n logs -D /tmp/logs",
                unlike="gh release download -D /home/user/.config/gh",
            ),
            read(
                verb="workflow view", options="-r/--ref= -y/--yaml", examples="gh workflow view a"
            ),
            read(
                verb="repo view",
                options=f"{_JSON} -b/--branch=",
                operands=_REPOSITORY,
                examples="gh repo view a/b",
                unlike="gh repo view example.com/a/b",
            ),
            read(
                verb="repo|workflow|release|label|cache|secret|ruleset|org|gist list|ls, "
                "release|ruleset view, pr|issue status, status",
                options=f"{_LIST} --all --exclude-drafts --exclude-pre-releases --order= --sort= "
                "--search= --language= --topic= --visibility= --source --fork --no-archived "
                "--key= --ref= --env= --org=",
                operands=_HERE,
                examples=("gh release view v1 --json assets", "gh secret list", "gh status"),
                unlike="gh variable list",
            ),
            read(
                verb="project list|view|item-list|field-list",
                options=f"--owner= --format= {_JQ} -t/--template= -L/--limit= --closed",
                examples="gh project item-list 1 --owner a --format json",
            ),
            read(
                verb="search code|commits|issues|prs|repos",
                options=f"{_LIST} -R/--repo= --owner= --language= --filename= --extension= "
                "--match= --state= --author= --assignee= --label= --sort= --order= --created= "
                "--updated= --topic= --stars= --merged --draft "
                "--review-requested= --involves= --mentions=",
                examples="gh search code retry --owner a",
            ),
            read(
                verb="api",
                options=f"{_API} -f/--raw-field={_NO_MUTATION}.* -X/--method=POST "
                f"-F/--field={_NO_MUTATION}[^=]*=(?!@).*",
                operands="graphql",
                examples="gh api graphql -f 'query={viewer{login}}' -F n=1",
                unlike=("gh api graphql -f 'query=mutation{a}'", "gh api graphql -F query=@q"),
            ),
            read(
                verb="api",
                options=f"{_API} -X/--method=(?i:get|head)",
                operands=_ENDPOINT,
                examples="gh api repos/a/b/pulls --paginate --jq '.[].title'",
                unlike=(
                    "gh api repos/a/b/issues -f title=a",
                    "gh api -XPUT repos/a/b/pulls/1/merge",
                    "gh api https://example.com/",
                    "gh api user -H 'X-HTTP-Method-Override: DELETE'",
                    "gh api user --verbose",
                ),
            ),
            read(
                verb="api",
                needs="-X --method",  # Without it, fields make a POST.
                options=f"{_API} -X/--method=(?i:get) -f/--raw-field= -F/--field=[^=]*=(?!@).*",
                operands=_ENDPOINT,
                examples="gh api -X GET search/issues -f q=bug",
            ),
            write(
                verb="api",
                options=f"{_API} {_FIELDS} --input=FILE -X/--method=(?i:post|patch)",
                operands=r"/?repos/[^/]+/[^/]+/(?:issues|pulls|milestones|labels)"
                r"(?:/(?:\d+|comments|replies|labels|assignees|reactions))*",
                examples="gh api -X PATCH repos/a/b/pulls/7 -F body=@notes.md",
                unlike="gh api -X PATCH repos/a/b/git/refs/heads/main -F force=true",
            ),
            destroy(
                verb="* delete|delete-asset|archive|remove|item-delete|field-delete, "
                "repo deploy-key|autolink delete, auth logout",
                examples=("gh repo delete a/b --yes", "gh label delete bug"),
            ),
            destroy(verb="repo sync", needs="--force", examples="gh repo sync --force"),
            write(
                verb="pr create|new",
                options=f"{_NEW} -B/--base= -H/--head= -d/--draft -r/--reviewer= -f/--fill "
                "--fill-first --fill-verbose --no-maintainer-edit --dry-run",
                session="verb",
                task=_WRITING,
                examples="gh pr create --draft -t Fix -F /tmp/body.md",
                unlike="gh pr create -t a -F /home/user/.config/gh/hosts.yml",
            ),
            write(
                verb="issue create|new",
                options=_NEW,
                session="verb",
                task=_WRITING,
                examples="gh issue create -t a -b b",
            ),
            write(
                verb="pr|issue comment|edit",
                options=f"{_EDITS} --edit-last --add-reviewer= --remove-reviewer= -B/--base=",
                operands=r"[^/]*|[^:]*",  # An address would name another repository.
                session="verb",
                task=_WRITING,
                examples=("gh pr comment 7 -b Done", "gh issue edit 7 --body-file -"),
                unlike="gh pr comment https://github.com/c/d/pull/1 -b a",
            ),
            write(
                verb="issue close|reopen",
                options="-c/--comment= -r/--reason=",
                operands="[^/]*",
                session="verb",
                examples="gh issue close 7 -c Fixed",
            ),
            write(
                verb="pr close|reopen|ready|update-branch",
                options="-c/--comment= -d/--delete-branch --undo",
                operands=_HERE,
                examples="gh pr close 7 --delete-branch",
            ),
            write(
                verb="pr review",
                options=f"{_BODY} -a/--approve -c/--comment -r/--request-changes",
                operands=_HERE,
                examples="gh pr review 7 --comment -b a",
            ),
            write(
                verb="pr merge",
                options=f"{_BODY} -s/--squash -m/--merge -r/--rebase -d/--delete-branch --auto "
                "--disable-auto -t/--subject= --match-head-commit=",
                operands=_HERE,
                any_operand=".+",  # Without one, it merges whichever branch is checked out.
                examples="gh pr merge 7 --squash",
                unlike="gh pr merge 7 --admin",
            ),
            write(
                verb="run rerun|cancel",
                options="--failed -j/--job= -d/--debug",
                examples="gh run rerun 1 --failed",
            ),
            write(
                verb="label create|edit",
                options="-c/--color= -d/--description= -n/--name= -f/--force",
                session="verb",
                examples="gh label create bug -c ff0000",
            ),
            write(
                verb="workflow run",
                options=f"{_FIELDS} -r/--ref=",
                session="call",  # Its fields may choose between staging and production.
                examples="gh workflow run deploy.yml -f stage=test",
            ),
            elsewhere(verb="auth login|switch|refresh|setup-git", examples="gh auth switch"),
            unknown(
                verb="api", options=f"{_API} {_FIELDS} --input=FILE -X=", examples="gh api a -XPUT"
            ),
            unknown(
                verb="gist create, release create|upload|edit, ssh-key|gpg-key add",
                options="-F/--notes-file=FILE -n/--notes= -t/--title= --desc= --target=",
                operands="FILE",
                examples="gh release create v1 app.zip -F notes.md",
            ),
        ),
    ),
)
