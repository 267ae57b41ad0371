"""Importing large libraries without the garbage collector's help."""

import gc
import sys
from importlib import import_module
from types import ModuleType

LIBRARY_MODULES = 100  # an import that adds fewer brought no large library


def import_large(name: str) -> ModuleType:
    """Import a module that may bring torch or Lightning with it. Call it before making large objects.

    The libraries' objects last, and the collector would walk them again and again, and once more at exit.
    """
    if name in sys.modules:
        return import_module(name)
    gc.collect()  # or an earlier job's garbage would be kept for good
    before = len(sys.modules)
    gc.disable()
    try:
        return import_module(name)
    finally:
        if len(sys.modules) - before >= LIBRARY_MODULES:
            gc.freeze()
        gc.enable()
