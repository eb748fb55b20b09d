"""What a chat hears when the platform refuses a message for good."""

from core.people import Chat
from core.replies import File, Reply
from tests.standins.telegram import Refusal


async def test_a_refused_file_is_reported_in_its_chat(world):
    world.chat.scripted["sendDocument"] = Refusal(413, "Request Entity Too Large")
    reply = Reply(file=File("report.txt", b"figures"))
    await world.gateway.outbox.post(Chat.direct("telegram", world.owner), reply)
    await world.chat.sees(world.owner, "could not be delivered")


async def test_a_report_that_is_refused_too_ends_there(world):
    world.chat.block(world.owner)
    reply = Reply(file=File("report.txt", b"figures"))
    await world.gateway.outbox.post(Chat.direct("telegram", world.owner), reply)
    await world.gateway.sender.flushed()
    assert world.chat.send_attempts == 2
