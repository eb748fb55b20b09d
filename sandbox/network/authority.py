"""The home's own certificate authority, which only the sandbox's programs are told to trust."""

import datetime
import ssl
import tempfile
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from core.hosts import as_address
from core.textfiles import write_atomically

_PEM = serialization.Encoding.PEM
_NAME = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "gatehouse network gate")])
_DAY = datetime.timedelta(days=1)
_SIGNS_CERTIFICATES = x509.KeyUsage(False, False, False, False, False, True, True, False, False)


class Authority:
    """Blocks. It is made anew if its file is missing, damaged or within a year of its end."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / "authority.pem"
        self._key, certificate = self._load() or self._create()
        self.certificate = certificate.public_bytes(_PEM)
        self._context = lru_cache(maxsize=256)(self._issue)

    def context_for(self, host: str) -> ssl.SSLContext:
        """To answer a client as that host."""
        return self._context(host, _now().date())

    def _load(self) -> tuple[ec.EllipticCurvePrivateKey, x509.Certificate] | None:
        with suppress(FileNotFoundError, ValueError):
            data = self._file.read_bytes()
            key = serialization.load_pem_private_key(data, None)
            certificate = x509.load_pem_x509_certificate(data)
            lasts = certificate.not_valid_after_utc > _now() + 365 * _DAY
            if lasts and isinstance(key, ec.EllipticCurvePrivateKey):
                return key, certificate
        return None

    def _create(self) -> tuple[ec.EllipticCurvePrivateKey, x509.Certificate]:
        key = ec.generate_private_key(ec.SECP256R1())
        certificate = (
            _certificate(_NAME, key, key, days=3650)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(_SIGNS_CERTIFICATES, critical=True)
            .sign(key, hashes.SHA256())
        )
        write_atomically(self._file, _both(key, certificate))
        return key, certificate

    def _issue(self, host: str, _day: datetime.date) -> ssl.SSLContext:
        key = ec.generate_private_key(ec.SECP256R1())
        name = x509.IPAddress(address) if (address := as_address(host)) else x509.DNSName(host)
        subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, host[:64])])
        certificate = (
            _certificate(subject, key, self._key, days=7)
            .add_extension(x509.SubjectAlternativeName([name]), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .sign(self._key, hashes.SHA256())
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        with tempfile.NamedTemporaryFile(dir=self._file.parent, buffering=0) as file:
            file.write(_both(key, certificate))
            context.load_cert_chain(file.name)  # It reads only files.
        return context


def _certificate(
    subject: x509.Name,
    key: ec.EllipticCurvePrivateKey,
    signer: ec.EllipticCurvePrivateKey,
    days: int,
) -> x509.CertificateBuilder:
    issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(_NAME)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(_now() - _DAY)
        .not_valid_after(_now() + days * _DAY)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(issuer, critical=False)
    )


def _both(key: ec.EllipticCurvePrivateKey, certificate: x509.Certificate) -> bytes:
    unencrypted = (serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return key.private_bytes(_PEM, *unencrypted) + certificate.public_bytes(_PEM)


def _now() -> datetime.datetime:
    return datetime.datetime.now(datetime.UTC)
