"""What an operator should know of a skill before installing it. A scan is not a guarantee."""

import re
from collections.abc import Iterator

from agent.context import injection
from agent.skills.package import Package
from core.config.schema import Config
from core.home import Home
from core.redaction import is_gateway_secret
from core.textfiles import TextError, decode
from sandbox.base import mounts

MAX_SCANNED_BYTES = 2**20
_PROGRAMS = (b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_MEDIA = re.compile(r"\.(?:png|jpe?g|gif|webp|ico|pdf|[ot]tf|woff2?|mp[34]|wav|ogg)\Z", re.I)
_SECRET_VARIABLE = re.compile(
    r"(?:\$\{?|\benv(?:iron)?(?:\.get\(|\.|\[)|\bgetenv\()[\"']?"
    r"((?=\w{0,60}(?:KEY|TOKEN|SECRET|PASSW|CREDENTIAL))[A-Z_0-9]{1,80})",
    re.IGNORECASE,
)
_SIGNS = {
    "reads the whole environment": r"\bprintenv\s*(?:$|[|>])|(?<![\w./-])env\s*[|>]"
    r"|/proc/\S{1,20}/environ|\bos\.environ(?![\w\[]|\.(?:get|setdefault|pop))"
    r"|\bprocess\.env(?![\w.\[])",
    "names a credential store": r"\.(?:ssh|aws|gnupg|kube)/|\.netrc\b|/etc/shadow"
    r"|(?:\.gatehouse|\.hermes|_HOME\}?)/(?:\.env|config\.yaml|state\.db|auth\.json)",
    "runs what it downloads or decodes": r"\b(?:curl|wget|base64)\s[^\n|]{0,300}\|\s*(?:sudo\s+)?"
    r"(?:(?:ba|z)?sh|python3?(?!\s+-[mc]))\b|\b(?:eval|exec)\([\w.]{0,20}(?:b64decode|atob)",
    "opens a shell to another machine": r"/dev/tcp/|\bnc(?:at)?\s[^\n]{0,100}-e\s",
}


def warnings(package: Package, home: Home, config: Config) -> Iterator[str]:
    manifest = package.manifest
    for name in manifest.variables:
        if is_gateway_secret(name, config):
            yield f"asks for {name}, one of the gateway's own secrets, which it will not get"
    for name in manifest.credential_files:
        if why := mounts.refusal(home, name):
            yield f"asks for the file {name}, which it will not get: {why}"
    for name, data in sorted(package.files.items()):
        for warning in _in_file(name, data, manifest.variables):
            yield f"{name}: {warning}"


def _in_file(name: str, data: bytes, declared: tuple[str, ...]) -> Iterator[str]:
    try:
        text = decode(data)
    except TextError:
        if data.startswith(_PROGRAMS) or not _MEDIA.search(name):
            yield "is not text, so it was not scanned"
        return
    if len(data) > MAX_SCANNED_BYTES:
        yield "is too large to be scanned"
        return
    if categories := injection.scan(text):
        yield f"may hold prompt injection ({', '.join(categories)})"
    for sign, pattern in _SIGNS.items():
        if found := re.search(pattern, text, re.MULTILINE):
            line = text.count("\n", 0, found.start()) + 1
            yield f"line {line} {sign}"
    used = {variable for variable in _SECRET_VARIABLE.findall(text) if variable.isupper()}
    if undeclared := sorted(used - set(declared)):
        yield f"uses {', '.join(undeclared[:10])} without declaring it"
