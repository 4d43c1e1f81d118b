"""Notes each module and package that a build looks for, found or not: see build/uses.h."""

import os
import sys
from importlib.machinery import PathFinder
from types import FrameType
from typing import Any, Optional

TRACE = os.environ.get("FABUILD_IMPORT_TRACE", os.devnull)
PLUGIN_LOADERS = ("importlib.metadata", "importlib_metadata")


def note(name: str) -> None:
    with open(TRACE, "ab", buffering=0) as file:
        file.write(name.encode() + b"\n")


def is_loading_plugin() -> bool:
    """setuptools loads every package's plugins. What they look for in vain is not the build's."""
    frame: Optional[FrameType] = sys._getframe()
    while frame:
        if frame.f_code.co_name == "load" and frame.f_globals.get("__name__") in PLUGIN_LOADERS:
            return True
        frame = frame.f_back
    return False


class Trace:
    def find_spec(self, name: str, *_: object) -> None:
        if "." not in name and (not is_loading_plugin() or PathFinder.find_spec(name)):
            note(name)

    def find_distributions(self, context: Any = None) -> tuple[()]:
        if context and context.name:
            note(context.name)
        return ()


sys.meta_path.insert(0, Trace())
