import json


async def test_a_conversation_can_be_listed_read_and_deleted_under_a_running_gateway(world):
    await world.chat.say(world.user, "the word is \x1b[2Jheron")
    await world.chat.sees(world.user, "heron")
    _, card = await world.ask()
    listed = json.loads((await world.cli("sessions", "list", "--json")).stdout)
    owners, users = (each["key"] for each in listed)
    shown = (await world.cli("sessions", "show", f"telegram:{world.user}")).stdout
    assert "heron" in shown and "\x1b" not in shown
    assert "2 conversations" in (await world.cli("sessions", "delete", "-y", "telegram")).stderr
    assert "in progress" in (await world.cli("sessions", "delete", "-y", owners)).stderr

    assert (await world.cli("sessions", "delete", "-y", users)).returncode == 0
    await world.chat.say(world.user, "which word?")
    await world.chat.sees(world.user, "echo: which word?")
    assert "heron" not in str(world.model.requests[-1])
    await world.chat.press(world.owner, card, "once")
    await world.chat.sees(world.owner, "exit 0")
