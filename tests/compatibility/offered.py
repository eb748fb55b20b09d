"""What a version offers, one promise a line. A later version may add lines, and drop none.

`record.py` runs this on a release's code too, so it uses only what every version has.
"""

import importlib
import inspect

import aiohttp
import click
import msgspec

from adapters.base import COMMANDS
from core.config import hermes, keys, variables
from core.config.schema import Config
from gatehouse.cli import cli
from tests.ports import free_port

KEY = "key-only-for-these-tests"


def names():
    yield from _command(click.Context(cli, info_name="gatehouse"))
    yield from (f"chat command /{name}" for name, _ in COMMANDS)
    yield from _keys(keys.type_of(Config), "")
    yield from (f"variable {name} sets {'.'.join(key)}" for name, key in variables.names().items())
    for old, new in (hermes.MOVED | hermes.ALIASES).items():
        yield f"key {old} means {new}"
    for module in map(importlib.import_module, ("gatehouse", "gatehouse.adapter")):
        for name in module.__all__:
            yield from _python(f"python {module.__name__}.{name}", getattr(module, name))


def _command(context):
    command, path = context.command, f"command {context.command_path}"
    needed = [max(each.opts, key=len) for each in command.params if each.required]
    yield f"{path} needs ({', '.join(needed)})"
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for each in command.params:
        if each in arguments:
            spellings = [f"argument {arguments.index(each) + 1}{'...' * (each.nargs < 0)}"]
        else:
            value = "" if each.is_flag else " VALUE" + "..." * each.multiple
            spellings = [flag + value for flag in (*each.opts, *each.secondary_opts)]
        for spelling in spellings:
            yield f"{path} {spelling}"
            yield from (f"{path} {spelling} = {c}" for c in getattr(each.type, "choices", ()))
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from _command(click.Context(command.get_command(context, name), context, name))


def _keys(kind, prefix):
    for name, field in keys.walk(kind, prefix):
        yield f"key {name}"
        for choice in keys.choices(field.type):
            if isinstance(choice, msgspec.inspect.LiteralType):
                yield from (f"key {name} = {value}" for value in choice.values)
            elif inner := getattr(choice, "value_type", getattr(choice, "item_type", None)):
                yield from _keys(inner, f"{name}.*.")


def _python(name, value):
    yield name
    if inspect.isfunction(value):
        yield from _signature(name, value)
    elif inspect.isclass(value):
        ours = [each for each in value.__mro__ if _is_ours(each)]
        yield from (f"{name} is a {each.__name__}" for each in ours[1:])
        if issubclass(value, BaseException) and not inspect.isfunction(value.__init__):
            return
        if not getattr(value, "_is_protocol", False):
            yield from _signature(name, value)
        if inspect.isabstract(value):
            yield f"{name} leaves to a subclass ({', '.join(sorted(value.__abstractmethods__))})"
        for member in {m for each in ours for m in (*vars(each), *inspect.get_annotations(each))}:
            if not member.startswith("_"):
                yield from _python(f"{name}.{member}", getattr(value, member, None))


def _is_ours(kind):
    return kind.__module__.partition(".")[0] in ("gatehouse", "adapters", "core")


def _signature(name, function):
    parameters = inspect.signature(function).parameters.values()
    needed = [each.name for each in parameters if each.default is each.empty]
    kind = "is async, " * inspect.iscoroutinefunction(function)
    yield f"{name} {kind}needs ({', '.join(needed)})"
    for position, each in enumerate(parameters):
        place = "by name" if each.kind is each.KEYWORD_ONLY else f"at {position}"
        plain = isinstance(each.default, str | int | float | None)
        yield f"{name} takes {each.name} {place}" + f" = {each.default!r}" * plain


def open_side_servers(world):
    """Returns the addresses of the two servers that have a port of their own."""
    ports = {"api_server": free_port(), "webhook": free_port()}
    route = {"secret": KEY, "prompt": "Look", "deliver": "log"}
    world.configure(
        platforms={
            "api_server": {"enabled": True, "key": KEY, "port": ports["api_server"]},
            "webhook": {"port": ports["webhook"], "routes": {"ci": route}},
        }
    )
    return {name: f"http://127.0.0.1:{port}" for name, port in ports.items()}


async def answer(servers, route):
    """The status for `SERVER METHOD PATH` without a session, token or signature."""
    server, method, path = route.split()
    headers = {"Origin": servers[server]} if server == "gateway" else {}
    headers |= {"Authorization": f"Bearer {KEY}"} if server == "api_server" else {}
    url = servers[server] + path
    async with aiohttp.request(method, url, headers=headers, allow_redirects=False) as response:
        return response.status
