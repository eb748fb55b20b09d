"""Keeps the garbage collector away from imported code."""

import gc
import sys
from importlib import import_module
from types import ModuleType


def import_lasting(name: str) -> ModuleType:
    """For a large module, whose import leaves no garbage and whose objects last until the exit.

    Otherwise each full collection would walk them all, and hold up the event loop meanwhile.
    """
    if name in sys.modules:
        return import_module(name)  # Which waits, if another thread is still importing it.
    gc.disable()
    try:
        return import_module(name)
    finally:
        gc.freeze()
        gc.enable()
