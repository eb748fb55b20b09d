"""Run by Hermes Agent's own Python: has that package write a home, with the network shut."""

import sys


def no_network(event, _args):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        raise OSError("this script makes no network calls")


def write():
    from cron import jobs
    from gateway.pairing import PairingStore
    from hermes_cli import config, profiles
    from tools import approval, skill_manager_tool

    config.ensure_hermes_home()
    # Every default is written out, so that each key that Hermes has is tried.
    config.save_config(config.load_config(), strip_defaults=False)
    config.set_config_value("model.default", "some/model")
    config.set_config_value("approvals.mode", "manual")
    config.set_config_value("terminal.cwd", str(config.get_hermes_home() / "workspace"))
    config.save_env_value("TELEGRAM_BOT_TOKEN", "123456:not a real #token")
    approval.save_permanent_allowlist({"recursive delete", "make test"})

    pairing = PairingStore()
    assert pairing.approve_code("telegram", pairing.generate_code("telegram", "1001", "Zoë"))
    assert pairing.generate_code("telegram", "1009", "Still waiting")

    origin = {"platform": "telegram", "chat_id": "1001", "user_id": "1001"}
    jobs.create_job("Say good morning", "0 9 * * 1-5", name="morning", origin=origin)
    jobs.create_job("Remind me", "2h", name="once", deliver="telegram:1001")
    jobs.pause_job(jobs.create_job("Check the disk", "every 90m", name="disk", repeat=5)["id"])
    skill = "---\nname: greet\ndescription: Say hello.\n---\nSay hello.\n"
    assert '"success": true' in skill_manager_tool.skill_manage("create", "greet", skill, "social")
    profiles.create_profile("work", clone_config=True, no_alias=True)


if __name__ == "__main__":
    sys.addaudithook(no_network)
    write()
