"""Files that people send: fetched only now, after authorization, and saved in their workspace."""

import asyncio
import os
import re
import unicodedata
from collections.abc import Sequence

from adapters import downloads
from adapters.base import SendError
from agent.files import pdf
from agent.images import MAX_IMAGE_BYTES, image_type
from agent.instructions import untrusted
from agent.models.base import Image, ModelError
from agent.models.catalog import Models
from approvals.actions import Action, Kind
from approvals.gate import Gate
from approvals.requests.refusals import Refused
from core.config.source import ConfigSource
from core.errors import GatehouseError, StoreError
from core.events import Attachment
from core.people import Role
from core.visible import visible_line
from gateway.chat.invocation import Invocation
from gateway.delivery.registry import AdapterRegistry
from sandbox.backends import Backends
from sandbox.network.url_guard import UrlGuard

MAX_ATTACHMENTS = 20
#: Of a paste or a snippet, as the model is shown it. The saved file is whole.
MAX_PASTE = 100_000
MAX_PDF_CHARACTERS = 30_000  # Of the PDFs in one message. The agent can read on.
FOLDER = "received"


def safe_name(name: str) -> str:
    """Letters, digits, dots, dashes and underscores, with the extension kept."""
    name = unicodedata.normalize("NFC", re.split(r"[/\\]", name)[-1])
    name = re.sub(" +", "_", "".join(each if _is_kept(each) else " " for each in name))
    stem, extension = os.path.splitext(name)
    name = (stem.lstrip("._-") or "file") + extension
    return name.rstrip("._-").encode()[-120:].decode(errors="ignore")


def _is_kept(char: str) -> bool:
    if unicodedata.category(char).startswith("M"):  # Many scripts write their vowels as marks.
        return visible_line(char) == char
    return char.isalnum() or char in "._-"


def _pasted(attachment: Attachment, content: bytes, room: int) -> str:
    text = content[: 4 * room + 1].decode(errors="replace").replace("\0", "")
    rest = "\n[The rest is too long to be shown here.]" * (len(text) > room)
    if attachment.kind == "paste" and not attachment.quoted:
        return f"[It is the user's message, which was too long for the chat:]\n{text[:room]}{rest}"
    return f"[It holds:]\n{untrusted(text[:room])}{rest}"


class Attachments:
    def __init__(
        self,
        source: ConfigSource,
        adapters: AdapterRegistry,
        gate: Gate,
        backends: Backends,
        models: Models,
        pdfs: pdf.Pdfs,
    ) -> None:
        self._source, self._adapters, self._gate = source, adapters, gate
        self._backends, self._models, self._pdfs = backends, models, pdfs

    async def receive(
        self, call: Invocation, files: Sequence[Attachment]
    ) -> tuple[list[str], tuple[Image, ...]]:
        """Returns what to tell the model of each file, and the images to show it."""
        notes, images, room = [], [], MAX_PASTE
        for index, attachment in enumerate(files, 1):
            name = safe_name(attachment.name)
            sent = "The quoted message has" if attachment.quoted else "The user sent"
            try:
                if index > MAX_ATTACHMENTS:
                    raise GatehouseError(f"a message may carry {MAX_ATTACHMENTS} files")
                content = await self._download(call, attachment)
                if call.caller.role is Role.GUEST:  # Anyone may be one, and so could fill the disk.
                    notes.append(f"[{sent} {name}. A guest's files are not saved.]")
                else:
                    path = await self._save(call, f"{call.item.id}-{index}-{name}", content)
                    notes.append(f"[{sent} a file, saved as {path}]")
                if attachment.kind == "voice":
                    notes.append(await self._transcript(call, attachment, name, content))
                elif attachment.kind in ("paste", "snippet"):
                    notes.append(_pasted(attachment, content, room))
                    room = max(room - len(notes[-1]), 0)
            except StoreError:
                raise
            except (SendError, GatehouseError, OSError) as error:
                problem = self._source.mask(f"{name} could not be received: {error}")
                notes.append(f"[{problem}]")
                tag = f"{call.caller.turn}/file/{index}"
                await call.post(problem, tag)
                continue
            if pdf.is_pdf(content):
                notes.append(await self._pdf_text(call, index, name, content, len(files)))
            kind = image_type(content)
            if kind and len(content) <= MAX_IMAGE_BYTES:
                images.append(Image(kind, content))
            elif kind:
                notes.append("[The image is too large to be shown to you.]")
        return notes, tuple(images)

    async def _download(self, call: Invocation, attachment: Attachment) -> bytes:
        megabytes = self._source.current.gateway.attachment_mb
        limit = int(megabytes * 1024 * 1024)
        adapter = self._adapters.adapter_for(call.message.chat)
        if adapter is None:
            raise GatehouseError("its platform has been switched off")
        if attachment.size > limit:
            raise GatehouseError(f"it is over the limit of {megabytes:g} MB; send a smaller one")
        source = self._source
        with downloads.guarded(UrlGuard(lambda: source.current, source.home.path)):
            return await adapter.download(attachment, limit)

    async def _save(self, call: Invocation, name: str, content: bytes) -> str:
        caller = call.caller
        workspace = self._backends.workspace(caller.conversation, caller.role)
        site = self._backends.site(workspace)
        root = site.writable[0] if site.writable else site.directory
        path = f"{root}/{FOLDER}/{name}"
        action = Action(
            Kind.WRITE, "attachment", f"save {path}", root, site.place, "", {"path": path}
        )
        try:
            grant = await self._gate.admit(caller, action, site, "an attachment")
        except Refused as refusal:
            raise GatehouseError(refusal.why) from refusal
        with grant.run:
            await self._backends.write_file(grant, workspace, content)
        return path

    async def _pdf_text(
        self, call: Invocation, index: int, name: str, content: bytes, files: int
    ) -> str:
        try:
            text = await asyncio.to_thread(self._source.mask, await self._pdfs.text(content))
        except pdf.Unreadable as error:
            problem = self._source.mask(f"{name} could not be read. {error}")
            await call.post(problem, f"{call.caller.turn}/file/{call.item.id}/{index}")
            return f"[{problem}]"
        start = text[: MAX_PDF_CHARACTERS // files]
        note = f"[It is a PDF, which says:]\n{untrusted(start)}"
        if over := len(text) - len(start):
            line = start.count("\n") + 1
            note += f"\n[{over:,} more characters. If it was saved, read on from line {line}.]"
        return note

    async def _transcript(
        self, call: Invocation, attachment: Attachment, name: str, content: bytes
    ) -> str:
        models, config = self._models, self._source.current
        try:
            words = await models.transcribe(config, name, attachment.media_type, content)
        except ModelError as error:
            return f"[It is a voice note, and could not be transcribed: {error}]"
        if words is None:
            return "[It is a voice note. No transcription model is set up, so you cannot hear it.]"
        # A forwarded voice note is someone else's words.
        said = untrusted(words) if attachment.quoted or call.message.quoted else words
        return f"[It is a voice note, which says:]\n{said}"
