from tests.harness import make_world
from tests.support import cli


async def test_a_message_waits_in_the_outbox_and_arrives_as_written(home):
    async with make_world(home, "telegram") as world:
        done = await world.cli("send", f"telegram:{world.user}", "- **hardly bold** <b>")
        assert (done.returncode, "Queued" in done.stderr) == (0, True)
        await world.start()
        await world.chat.sees(world.user, "- **hardly bold** <b>")

        text = f"\ufeff**bold** {world.chat.token}\r\n"
        done = await world.cli("send", "owners", "-", "--markdown", "--wait", "60", input=text)
        assert (done.returncode, world.chat.screen(world.owner)) == (0, "bold [REDACTED]")

        world.chat.block(world.other)
        done = await world.cli("send", f"telegram:{world.other}", "hello", "--wait", "60")
        assert (done.returncode, "Not delivered" in done.stderr) == (1, True)


async def test_a_target_that_leads_nowhere_is_an_error_and_queues_nothing(home):
    async with make_world(home, "telegram") as world:
        for target, cause in [("owners,slack:C1", "not an enabled"), ("telegram", "home channel")]:
            done = await world.cli("send", target, "hello")
            assert (done.returncode, cause in done.stderr) == (1, True)
        assert not world.query("SELECT 1 FROM outbox")


def test_with_no_owner_it_says_how_to_name_one(home):
    assert "no owner yet" in cli(home, "send", "owners", "hello").stderr
