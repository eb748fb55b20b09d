"""Saying in plain words why a file could not be used."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from agent.tools.base import ToolError
from core.textfiles import TextError

_WHY = {
    errno.ENOENT: "does not exist",
    errno.EISDIR: "is a folder; search_files lists one",
    errno.EINVAL: "is not a regular file",
    errno.EMLINK: "is a hard link, and its other name may be a protected file",
    errno.ELOOP: "is a link that cannot be followed, or became one after it was checked",
    errno.ENOTDIR: "is beneath something that is not a folder",
    errno.EEXIST: "cannot be moved onto a file that exists",
}


@contextmanager
def explained(path: str, limit: int) -> Iterator[None]:
    try:
        yield
    except TextError as error:
        raise ToolError(f"{path} is not a text file that can be read: {error}") from error
    except OSError as error:
        if error.errno == errno.EFBIG:
            raise ToolError(f"{path} is over the limit of {limit:,} bytes.") from error
        why = _WHY.get(error.errno or 0, f"cannot be used: {error.strerror or error}")
        raise ToolError(f"{path} {why}.") from error
