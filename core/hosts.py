"""What a host is, however it is spelt: public, private or a look-alike. No I/O."""

import re
import socket
import unicodedata
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Literal

Address = IPv4Address | IPv6Address

# Listed here because the standard library's answers vary between Python releases.
_RESERVED = [
    ip_network(text)
    for text in (
        *("0.0.0.0/8", "192.0.2.0/24", "192.88.99.0/24", "198.51.100.0/24", "203.0.113.0/24"),
        *("224.0.0.0/3", "2001::/23", "2001:db8::/32", "3fff::/20"),
    )
]
_PRIVATE = [
    ip_network(text)
    for text in (
        *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "127.0.0.0/8", "169.254.0.0/16"),
        *("100.64.0.0/10", "198.18.0.0/15", "::1/128", "fc00::/7", "fe80::/9", "64:ff9b:1::/48"),
        *("192.0.0.0/24", "168.63.129.16/32"),  # Oracle's and Azure's instance services.
    )
]
#: Where clouds hand out a machine's credentials.
_METADATA = [
    ip_network(text)
    for text in (
        *("169.254.0.0/16", "100.100.100.200/32", "168.63.129.16/32", "192.0.0.192/32"),
        *("fd00:ec2::/32", "fd20:ce::254/128", "fd00:c1::a9fe:a9fe/128", "fe80::/10"),
    )
]
_METADATA_NAME = re.compile(r"(?:^|\.)(?:metadata\.google\.internal|metadata\.goog)$")
_GLOBAL_V6 = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
_PRIVATE_NAME = re.compile(r"(?:^|\.)(?:localhost|metadata\.google\.internal|metadata\.goog)$")
_NAME = re.compile(r"(?=.{1,253}$)[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63})*")
_ENDS_IN_A_NUMBER = re.compile(r"(?:^|\.)(?:[0-9]+|0x[0-9a-f]*)$")

#: Scripts that are written together, and with Latin letters.
_EAST_ASIAN = {"LATIN", "CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HANGUL", "BOPOMOFO"}
#: Phonetic letters and small capitals, apart from the schwa that Azerbaijani uses.
_ODD_LATIN = re.compile("[\u01c0-\u01c3\u0250-\u0258\u025a-\u02af\u1d00-\u1dbf\ua730\ua731]")
#: A script's letters that pass for Latin ones, and the countries where words in it are expected.
_TWINS = {
    "CYRILLIC": ("асԁеһіјӏорԛѕԝхуүѵԍьъпгк", ("bg", "by", "kg", "kz", "mk", "rs", "ru", "su", "ua")),
    "GREEK": ("αικνορτυχηγωϲϳ", ("gr", "cy")),
    "ARMENIAN": ("ագզէլհյոսւօց", ("am",)),
}


def canonical(host: str) -> str:
    """Lower-case ASCII with no final dot, or an address in its usual form. Raises ValueError."""
    if ":" in host:
        if "%" in host:
            raise ValueError("an address with a zone")
        return str(IPv6Address(host))
    if not host.isascii():
        from yarl import URL

        host = URL.build(scheme="http", host=host).raw_host or ""
    host = host.lower().removesuffix(".")
    if not _NAME.fullmatch(host):
        raise ValueError("not a host name")
    if not _ENDS_IN_A_NUMBER.search(host):
        return host
    try:  # Such as 2130706433, 0x7f.1 or 0177.0.0.1.
        return socket.inet_ntoa(socket.inet_aton(host))
    except OSError:
        raise ValueError("not an address") from None


def as_address(host: str) -> Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def destination(address: Address) -> Address:
    """The IPv4 address that an IPv6 one carries, if it carries one."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def reach(address: Address) -> Literal["public", "private", "reserved"]:
    address = destination(address)
    if any(address in network for network in _PRIVATE):
        return "private"
    unassigned = address.version == 6 and address not in _GLOBAL_V6
    if unassigned or any(address in network for network in _RESERVED):
        return "reserved"
    return "public"


def is_private_name(host: str) -> bool:
    return bool(_PRIVATE_NAME.search(host))


def is_metadata(host: str) -> bool:
    """Whether a canonical host is a cloud's instance service, or link-local as most of them are."""
    if address := as_address(host):
        return any(destination(address) in network for network in _METADATA)
    return bool(_METADATA_NAME.search(host))


def is_lookalike(host: str) -> bool:
    """Whether a canonical host mixes alphabets, or spells a Latin word in another."""
    labels = host.split(".")
    return any(_imitates(label[4:], labels[-1]) for label in labels if label.startswith("xn--"))


def _imitates(punycode: str, top: str) -> bool:
    try:
        label = punycode.encode().decode("punycode")
    except UnicodeError:
        return True
    if label.isascii() or not label.isprintable() or _ODD_LATIN.search(label):
        return True
    letters = [c for c in label if not c.isascii() or c.isalpha()]
    scripts = {re.split("[ -]", unicodedata.name(c, "UNNAMED"))[0] for c in letters}
    if len(scripts) > 1:
        return not scripts <= _EAST_ASIAN
    twins, countries = _TWINS.get(scripts.pop(), ("", ()))
    at_home = top in countries or top.startswith("xn--")
    return not at_home and all(letter in twins for letter in letters)
