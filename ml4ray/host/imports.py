"""Large imports in Ray's processes, which are much of a short search."""

import gc
import sys
from collections.abc import Iterable
from importlib import import_module


def preload(modules: Iterable[str]) -> None:
    """Import modules, and keep the garbage collector from ever walking what they define."""
    if missing := [module for module in modules if module not in sys.modules]:
        gc.disable()
        try:
            for module in missing:
                import_module(module)
            gc.freeze()
        finally:
            gc.enable()
