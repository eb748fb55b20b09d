"""The files and variables that make ordinary programs work behind the gate."""

import os
import re
import socket
import ssl
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from core.textfiles import write_atomically
from sandbox.network.secrets import placeholder

BUNDLE = "/dev/gatehouse-authorities.pem"  # In the sandbox, where /dev is always made anew.
_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")
_TRUST_VARIABLES = (
    *("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO"),
    *("NODE_EXTRA_CA_CERTS", "AWS_CA_BUNDLE", "CARGO_HTTP_CAINFO", "DENO_CERT"),
    *("NIX_SSL_CERT_FILE", "HTTPLIB2_CA_CERTS", "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE"),
)
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


def variables(env: Mapping[str, str], secrets: Sequence[str]) -> dict[str, str]:
    """A command's environment. The gateway uses the upstream proxy, so the command must not."""
    kept = {
        name: value
        for name, value in env.items()
        if not re.fullmatch(r"(npm_config_)?((https?|all|no|ftp)_)?proxy", name, re.I)
    }
    trust = dict.fromkeys(_TRUST_VARIABLES, BUNDLE) if secrets else {}
    return kept | trust | {name: placeholder(name) for name in secrets}


class Furnishings:
    """Each is written at its first use, which blocks. A result maps sandbox paths to files."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._bundles: dict[tuple[str, ...], dict[str, str]] = {}

    @cached_property
    def for_names(self) -> dict[str, str]:
        """The machine's own would add search domains to names, or turn them into addresses."""
        own = f"127.0.0.1 localhost {socket.gethostname()}\n::1 localhost\n"
        texts = {"/etc/resolv.conf": "nameserver 127.0.0.1\nsearch .\n", "/etc/hosts": own}
        return {
            os.path.realpath(path): self._write(os.path.basename(path), text.encode())
            for path, text in texts.items()
            if os.path.exists(path)
        }

    def for_trust(self, authority: bytes, env: Mapping[str, str]) -> dict[str, str]:
        """All that programs trusted before, and the home's authority."""
        named = (env.get(name, "") for name in _TRUST_VARIABLES)
        usual = (ssl.get_default_verify_paths().cafile, *_SYSTEM_BUNDLES)
        sources = tuple(dict.fromkeys(filter(None, (*usual, *named))))
        if sources not in self._bundles:
            certificates = dict.fromkeys((*_certificates(sources), authority))
            file = self._write("authorities.pem", b"\n".join(certificates))
            system = [os.path.realpath(path) for path in _SYSTEM_BUNDLES if os.path.exists(path)]
            self._bundles = {sources: dict.fromkeys((BUNDLE, *system), file)}
        return self._bundles[sources]

    def _write(self, name: str, data: bytes) -> str:
        file = self._folder / name
        with self._lock:  # A file that a sandbox is about to mount is not replaced for nothing.
            if not file.exists() or file.read_bytes() != data:
                write_atomically(file, data)
        return str(file)


def _certificates(files: Sequence[str]) -> Iterator[bytes]:
    """Nothing else of these files, which may hold a key too."""
    for file in files:
        with suppress(OSError):
            yield from _CERTIFICATE.findall(Path(file).read_bytes())
