"""Command-line options whose number has a unit."""

from typing import Any

import click

from core import units


class Amount(click.ParamType[float]):
    """Refuses what `number` refuses, and names the unit."""

    def __init__(self, unit: str, number: click.IntRange | click.FloatRange) -> None:
        self.name, self._number = unit, number

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._number.convert(value, param, ctx)
        except click.BadParameter as error:
            advice = units.advice(str(value), self.name)
            self.fail(f"{error.message} Give a number of {self.name}.{advice}", param, ctx)
