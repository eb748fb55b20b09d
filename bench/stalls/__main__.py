"""Drive a real gateway with each input at its limit. It fails if one stalls the loop for 100 ms."""

import argparse
import asyncio
import sys

from bench.stalls import chat, services, settings, tools  # noqa: F401 - They fill CASES.
from bench.stalls.rig import CASES
from gateway.runtime.stalls import LONG_SECONDS


def row(name, result, note):
    figures = (result.clock, result.process, result.loop)
    print(f"{name:<44}", *(f"{1000 * each:7.0f}" for each in figures), "", note, flush=True)


class Results(list):
    """Prints an input's row as it arrives, if it is over the limit or all are wanted."""

    def __init__(self, options):
        self._options = options

    def length(self, result):
        return result.process if self._options.busy else result.clock

    def append(self, result):
        super().append(result)
        too_long = self.length(result) > LONG_SECONDS
        if too_long or self._options.all:
            row(f"  {result.name}", result, f"{result.took:.1f} s")
        if result.fault:
            print(f"  {result.name} FAILED: {result.fault}", flush=True)
        for place in result.places if too_long else ():
            print(f"      {place}", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.stalls", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="case", help=", ".join(CASES))
    parser.add_argument("--all", action="store_true", help="print a row for each input")
    parser.add_argument("--busy", action="store_true", help="judge by CPU time, on a busy machine")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}. Choose from {', '.join(CASES)}")
    print(f"{'Longest stall, ms':<44}   Clock     CPU    Loop  Worst input")
    longest = inputs = faults = 0
    for name in options.cases or CASES:
        results = Results(options)
        asyncio.run(CASES[name](results))
        worst = max(results, key=results.length)
        row(name, worst, worst.name)
        longest, inputs = max(longest, results.length(worst)), inputs + len(results)
        faults += sum(bool(each.fault) for each in results)
    print(f"The longest stall of {inputs} inputs was {1000 * longest:.0f} ms. {faults} failed.")
    return longest > LONG_SECONDS or faults > 0


sys.exit(main())
