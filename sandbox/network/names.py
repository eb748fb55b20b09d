"""The sandbox's DNS, which asks nobody. Each name gets an address that only stands for it."""

from ipaddress import IPv4Network
from itertools import count

import dns.exception
import dns.message
import dns.opcode
import dns.rcode
import dns.rdatatype
import dns.rrset

from approvals.classifier.hosts import is_localhost
from core import hosts
from sandbox.network.holder import NAMES

MAX_NAMES = 4096  # Past this, the name that was asked for longest ago is forgotten.
MAX_QUERY_BYTES = 512
_ADDRESSES = IPv4Network(NAMES)


class Names:
    def __init__(self) -> None:
        self._addresses: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._serial = count()
        self._answers: dict[bytes, bytes] = {}  # By query, without its id. Parsing is slow.

    def host_at(self, address: str) -> str | None:
        """What a connection to this address means. None for a stand-in that names nothing."""
        return self._names.get(address) if address.startswith("127.") else address

    def answer(self, query: bytes) -> bytes:
        """Empty for what is not a query."""
        if not (answer := self._answers.get(query[2:])):
            if len(self._answers) >= MAX_NAMES // 8:
                self._answers.clear()
            try:
                answer = self._respond(dns.message.from_wire(query, question_only=True))
            except dns.exception.DNSException:
                return b""
            self._answers[query[2:]] = answer
        return query[:2] + answer[2:]

    def _respond(self, query: dns.message.Message) -> bytes:
        response = dns.message.make_response(query, recursion_available=True)
        if query.opcode() != dns.opcode.QUERY or len(query.question) != 1:
            response.set_rcode(dns.rcode.REFUSED)
            return response.to_wire()
        question = query.question[0]
        if not (name := _host_name(question.name.to_text())):
            response.set_rcode(dns.rcode.NXDOMAIN)
        elif question.rdtype == dns.rdatatype.A:
            address = "127.0.0.1" if is_localhost(name) else self._address(name)
            response.answer.append(dns.rrset.from_text(question.name, 60, "IN", "A", address))
        return response.to_wire()

    def _address(self, name: str) -> str:
        address = self._addresses.pop(name, "") or self._unused_address()
        self._addresses[name], self._names[address] = address, name
        if len(self._addresses) > MAX_NAMES:
            del self._names[self._addresses.pop(next(iter(self._addresses)))]
            self._answers.clear()
        return address

    def _unused_address(self) -> str:
        fresh = (str(_ADDRESSES[1 + n % (_ADDRESSES.num_addresses - 2)]) for n in self._serial)
        return next(address for address in fresh if address not in self._names)


def _host_name(text: str) -> str:
    try:
        name = hosts.canonical(text)
    except ValueError:
        return ""
    return "" if hosts.as_address(name) or name.endswith(("in-addr.arpa", "ip6.arpa")) else name
