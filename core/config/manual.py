"""The table of keys. `python -m core.config.manual` rewrites it in docs/configuration.md."""

import json
from pathlib import Path

import msgspec

from core.config import keys, variables
from core.config.platforms import PlatformSettings
from core.config.schema import Config
from core.config.values import describe

MARKER = "<!-- The rest is written by `python -m core.config.manual`. -->\n"


def updated(page: str) -> str:
    usual = [each for each in variables.names().items() if not each[0].endswith("_HOME_ADDRESS")]
    names = {".".join(path): name for name, path in reversed(usual)}
    common = dict(keys.walk(keys.type_of(PlatformSettings)))
    rows = ["| Key | Takes | Default | Variable |", "|---|---|---|---|"]
    for key, field in keys.walk(keys.type_of(Config)):
        variable = names.get(key, "")
        if key.startswith("platforms.") and common.get(last := key.split(".", 2)[2]) == field:
            variable = variable and "<NAME>_" + variable[len(key.split(".")[1]) + 1 :]
            key = f"platforms.<name>.{last}"
        unset = field.default in (None, "", (), msgspec.NODEFAULT)
        default = "" if unset else f"`{json.dumps(msgspec.to_builtins(field.default))}`"
        variable = variable and f"`{variable}`"
        rows.append(f"| `{key}` | {describe(field.type, key)} | {default} | {variable} |")
    return page.partition(MARKER)[0] + MARKER + "\n" + "\n".join(dict.fromkeys(rows)) + "\n"


if __name__ == "__main__":
    manual = Path("docs/configuration.md")
    manual.write_text(updated(manual.read_text()))
