"""JSON as ordinary senders write it, made fit for a strict parser."""

import codecs
import re

_HIGH, _LOW = rb"\\u[dD][89abAB][0-9a-fA-F]{2}", rb"\\u[dD][c-fC-F][0-9a-fA-F]{2}"
_HALF = re.compile(rb"%b(?!%b)|%b(?<!%b%b)" % (_HIGH, _LOW, _LOW, _HIGH, _LOW))
_UNFINISHED = re.compile(rb"(?:%b)?(?:\\(?:u[0-9a-fA-F]{0,3})?)?\Z" % _HIGH)
BLOCK_BYTES = 2**16


def in_utf8(body: bytes) -> bytes:
    """Without a byte order mark. Windows PowerShell saves UTF-16. Raises `ValueError`."""
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return body.decode("utf-16").encode()
    return body.removeprefix(codecs.BOM_UTF8)


def mended(text: bytes) -> bytes:
    """Half an emoji, which JavaScript leaves when it cuts a string, becomes U+FFFD."""
    if not re.search(rb"\\u[dD]", text):
        return text
    # No other thread runs during one call of a pattern, so each call gets one block.
    done, rest = [], b""
    for start in range(0, len(text), BLOCK_BYTES):
        # An escaped backslash is respelt first, so that what follows is not taken for an escape.
        block = (rest + text[start : start + BLOCK_BYTES]).replace(rb"\\", rb"\u005c")
        rest = found[0] if (found := _UNFINISHED.search(block[-12:])) else b""
        done.append(_HALF.sub(rb"\\ufffd", block.removesuffix(rest)))
    return b"".join([*done, _HALF.sub(rb"\\ufffd", rest)])
