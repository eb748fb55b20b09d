"""The variables that keep a command from waiting for a person, in every place and on every backend.

A command has no input and no terminal, which ends most prompts. Editors wait all the same.
"""

import re

#: Variables that choose one of these programs, under any tool's own name.
CHOOSES_HELPER = re.compile(r".*(EDITOR|PAGER|VISUAL)|(GIT|SSH)_ASKPASS|FCEDIT", re.I)

_NO_EDITOR = "No editor can open here, because nobody is at a terminal."
_IN_GENERAL = (
    "Give the text in an option or a file (crontab FILE, kubectl apply -f FILE), or change the "
    "file with sed or the file tools."
)
_IN_GIT = (
    "Give the message with -m or -F FILE. To keep the one that git offers, use GIT_EDITOR=true."
)
_IN_REBASE = (
    "To take the steps as they are, use GIT_SEQUENCE_EDITOR=true. To change them, set "
    "GIT_SEQUENCE_EDITOR to a sed -i command."
)


def _refusal(advice: str) -> str:
    """An editor for git that needs no file of ours, so that it is the same on another machine."""
    return f"sh -c 'echo \"{_NO_EDITOR} {advice}\" >&2; exit 1' editor"


def _for_git(key: str, value: str) -> str:
    """git reads no other way of quoting here."""
    return "'{}={}'".format(key, value.replace("'", r"'\''"))


#: As if given with `git -c`. Unlike GIT_EDITOR, that yields to whatever the command itself chooses.
_GIT_SETTINGS = {
    "core.editor": _refusal(_IN_GIT),
    "sequence.editor": f'test "$GIT_EDITOR" = true || {_refusal(_IN_REBASE)}',
}
_EDITORS = "EDITOR VISUAL KUBE_EDITOR SUDO_EDITOR SYSTEMD_EDITOR HGEDITOR SVN_EDITOR GH_EDITOR"
# VimEnter comes after the commands given with -c, so a scripted vim still does its work.
_VIM = f"set verbosefile=/dev/stderr | silent echo '{_NO_EDITOR} {_IN_GENERAL}' | cquit"

VARIABLES = {
    # Some programs give this to a shell, and others split it at spaces, so it can hold no quotes.
    # printenv prints the first variable, and fails because there is none named `.`.
    **dict.fromkeys(_EDITORS.split(), "printenv WHY_NO_EDITOR ."),
    "WHY_NO_EDITOR": f"{_NO_EDITOR} {_IN_GENERAL}",
    "GIT_CONFIG_PARAMETERS": " ".join(_for_git(*each) for each in _GIT_SETTINGS.items()),
    "VIMINIT": f"set nocompatible nomore noswapfile viminfo= | autocmd VimEnter * {_VIM}",
    **dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER"), "cat"),
    "SYSTEMD_PAGER": "",
    "TERM": "dumb",
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "DEBIAN_FRONTEND": "noninteractive",
}
#: Would outrank the settings above. Another machine's login scripts or image may set them.
OUTRANKING = ("GIT_EDITOR", "GIT_SEQUENCE_EDITOR")
