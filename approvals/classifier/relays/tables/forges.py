"""GitHub's and GitLab's clients."""

from core.config.relays import RelaySettings, VerbSettings

RELAYS = (
    RelaySettings(
        program="gh",
        options="-R/--repo=[\\w.-]+/[\\w.-]+",
        targets="--repo",
        verbs=(
            VerbSettings(verb="auth token", does="credential", examples="gh auth token"),
            VerbSettings(
                verb="pr|issue view|list", does="read", options="--json=", examples="gh pr view 7"
            ),
            VerbSettings(
                verb="pr|issue create|comment",
                does="write",
                options="-t/--title= -b/--body= -F/--body-file=FILE",
                session="verb",
                examples="gh pr create -t a -b b",
            ),
        ),
    ),
)
