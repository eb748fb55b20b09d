"""Prints the text of the PDF on standard input, as JSON. It runs as a script, in a sandbox."""

import io
import json
import logging
import resource
import signal
import sys
import warnings
from typing import Any


class OutOfTime(BaseException):
    """Not an `Exception`, which the library catches in order to carry on."""


def read(data: bytes, limits: dict[str, int], found: dict[str, Any]) -> None:
    """Fills in `found` as it goes, so that meeting a limit loses no page."""
    import pypdf

    reader = pypdf.PdfReader(io.BytesIO(data))
    if reader.is_encrypted and not reader.decrypt(""):  # Many only restrict printing.
        found["stop"] = "encrypted"
        return
    found["count"], room = len(reader.pages), limits["characters"]
    for number in range(min(found["count"], limits["pages"])):
        try:
            page = reader.pages[number]
            text = "\n".join([page.extract_text(), *_filled_in(page)]).strip()
        except (MemoryError, pypdf.errors.LimitReachedError):
            found["stop"] = "memory"
            return
        except Exception:  # A damaged file can make it raise anything.
            found["pages"].append(None)
            continue
        found["pages"].append(text[:room].encode(errors="replace").decode().replace("\0", ""))
        if (room := room - len(text)) < 0:
            found["stop"] = "characters"
            return
    found["stop"] = "pages" * (found["count"] > limits["pages"])


def _filled_in(page: Any) -> list[str]:
    """A form's answers are not part of the page's own text."""
    said = {}
    for note in (each.get_object() for each in page.annotations or ()):
        if isinstance(note, dict) and "/T" not in note and "/Parent" in note:
            note = note["/Parent"]
        if isinstance(note, dict) and "/T" in note and "/V" in note and isinstance(note["/V"], str):
            said[note["/T"]] = note["/V"]
    return [f"{name}: {answer}" for name, answer in said.items()]


def _give_up(*_: object) -> None:
    raise OutOfTime


def main(limits: dict[str, int]) -> None:
    sys.path += sys.argv[1:]
    logging.disable()
    warnings.simplefilter("ignore")
    if sys.platform == "linux":  # Others refuse this limit, or ignore it.
        resource.setrlimit(resource.RLIMIT_AS, (limits["memory"], limits["memory"]))
    import pypdf

    found: dict[str, Any] = {"pages": [], "count": 0, "stop": ""}
    signal.signal(signal.SIGALRM, _give_up)
    signal.setitimer(signal.ITIMER_REAL, limits["seconds"])
    try:
        read(sys.stdin.buffer.read(), limits, found)
    except OutOfTime:
        found["stop"] = "seconds"
    except (MemoryError, pypdf.errors.LimitReachedError):
        found["stop"] = "memory"
    except NotImplementedError:  # Such as encryption to a certificate.
        found["stop"] = "encrypted"
    except Exception:
        found["stop"] = "damaged"
    signal.alarm(0)
    print("\x1e" + json.dumps(found, ensure_ascii=False))
