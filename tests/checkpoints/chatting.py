from tests.support import until

ON = {"checkpoints": {"enabled": True}}


async def said(world, text, user=None):
    """The messages that one message brings."""
    user = user or world.owner
    before = len(world.chat.history(user))
    await world.chat.say(user, text)
    await until(lambda: len(world.chat.history(user)) > before, lambda: world.output)
    await world.idle()
    return world.chat.history(user)[before:]


async def text_of(world, text, user=None):
    return "\n".join(message.text for message in await said(world, text, user))


async def confirm(world, user=None):
    """Say yes to a rollback. Returns its card's text and its outcome's."""
    user = user or world.owner
    card = await world.card(user, "Roll this back?")
    shown, before = card.text, len(world.chat.history(user))
    await world.chat.press(user, card, "once")
    await until(lambda: len(world.chat.history(user)) > before, lambda: world.chat.screen(user))
    await world.idle()
    return shown, world.chat.history(user)[-1].text


async def undo(world, line, user=None):
    await world.chat.press(user or world.owner, line, "undo")
    return await confirm(world, user)
