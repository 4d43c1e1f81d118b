"""Notes each module and package that a build looks for, found or not: see build/uses.h."""

import os
import sys
from typing import Any

TRACE = os.environ.get("FABUILD_IMPORT_TRACE", os.devnull)


def note(name: str) -> None:
    with open(TRACE, "ab", buffering=0) as file:
        file.write(name.encode() + b"\n")


class Trace:
    def find_spec(self, name: str, *_: object) -> None:
        if "." not in name:
            note(name)

    def find_distributions(self, context: Any = None) -> tuple[()]:
        if context and context.name:
            note(context.name)
        return ()


sys.meta_path.insert(0, Trace())
