"""Shared by the tests of the command policy. Commands here are only ever classified."""

import msgspec

from approvals.actions import Action, Kind, Place, Site
from approvals.classifier.policy import assess
from core.config.schema import Config

SITE = Site("/srv/work", "/home/op", ("/home/op/.gatehouse",), ("/srv/work", "/tmp"))


def configured(allow=(), security=None, **approvals):
    entries = msgspec.to_builtins(allow)
    settings = {"command_allowlist": entries, "approvals": approvals, "security": security or {}}
    return msgspec.convert(settings, Config)


def assessed(command, config=None, *, host=False, site=SITE, directory=SITE.directory):
    place = Place.HOST if host else Place.SANDBOX
    action = Action(Kind.COMMAND, "terminal", command, directory, place)
    return assess(action, site, config or Config())
