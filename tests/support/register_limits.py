"""Checks that Hopper kernels keep to the registers that setmaxnreg leaves them.

Usage: register_limits.py SASS...

Each file is what `nvdisasm -c` prints for one kernel. All the code that can follow a USETMAXREG is
held to its limit. ptxas's own report cannot show a breach, since it has one count for the kernel.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

RESERVED = 2  # of each thread's registers, so a limit of 24 allows R0 to R21
JUMPS = {"BRA", "BRX", "BRXU", "JMP", "JMX", "JMXU"}

LABEL = re.compile(r"(\S+):")
INSTRUCTION = re.compile(r"\s*/\*([0-9a-f]+)\*/\s+(@\S+\s+)?([A-Z][\w.]*)\s*(.*?)\s*;")
TARGETS = re.compile(r'`\((.+?)\)|"BRANCH_TARGETS (.+?)"')
REGISTER = re.compile(r"\bR(\d+)\b")


class UnreadableError(Exception):
    """The listing does not show enough to be checked."""


class Instruction(NamedTuple):
    address: str
    guarded: bool
    opcode: str
    operands: str

    def __str__(self) -> str:
        return f"{self.opcode} at 0x{self.address}"

    @property
    def name(self) -> str:
        return self.opcode.partition(".")[0]

    def width(self, position: int) -> int:
        """How many registers an operand spans. Pairs are aligned, so none straddles a limit."""
        if product := re.match(r"\wGMMA\.64x(\d+)x", self.opcode):
            return int(product[1]) // 2 if position == 0 else 4
        return 4 if re.search(r"\.128\b|^(LDSM|STSM)\..*\.4$", self.opcode) else 1

    def last_register(self) -> int:
        """The highest that it reads or writes, or -1."""
        last = -1
        for position, operand in enumerate(self.operands.split(",")):
            width = 1 if "[" in operand else self.width(position)
            for number in REGISTER.findall(operand):
                last = max(last, int(number) + width - 1)
        return last

    def falls_through(self) -> bool:
        if self.guarded:
            return True
        if self.name in ("BRA", "JMP", "EXIT"):  # an operand before the label is a condition
            return not self.operands.startswith("`") and self.operands != ""
        return self.name not in JUMPS and self.name != "RET"

    def targets(self) -> list[str]:
        if self.name not in JUMPS and self.name != "CALL":
            return []
        found = TARGETS.search(self.operands)
        return re.split(r",\s*", found[1] or found[2]) if found else ["an unlisted address"]


class Kernel:
    def __init__(self, sass: str) -> None:
        self.code: list[Instruction] = []
        self.labels: dict[str, int] = {}
        for line in sass.splitlines():
            if label := LABEL.fullmatch(line):
                self.labels[label[1]] = len(self.code)
            elif found := INSTRUCTION.match(line):
                self.code.append(Instruction(found[1], bool(found[2]), found[3], found[4]))

    def successors(self, index: int) -> Iterator[int]:
        instruction = self.code[index]
        for target in instruction.targets():
            if target not in self.labels:
                raise UnreadableError(f"cannot follow {instruction} to {target}")
            yield self.labels[target]
        if instruction.falls_through():
            yield index + 1

    def governed_by(self, start: int) -> list[Instruction]:
        """What can run from the USETMAXREG at `start` until another replaces its limit."""
        reached, pending = {start}, [start]
        while pending:
            for index in set(self.successors(pending.pop())) - reached:
                if index == len(self.code):
                    raise UnreadableError("the listing ends before the code does")
                if self.code[index].name != "USETMAXREG" or self.code[index].guarded:
                    reached.add(index)
                    pending.append(index)
        return [self.code[index] for index in sorted(reached)]

    def breaches(self) -> Iterator[str]:
        """The worst under each limit."""
        starts = [index for index, each in enumerate(self.code) if each.name == "USETMAXREG"]
        if not starts:
            raise UnreadableError("there is no setmaxnreg")
        for start in starts:
            limit = int(self.code[start].operands.split()[-1], 16)
            allowed = limit - RESERVED - 1
            worst = max(self.governed_by(start), key=Instruction.last_register)
            if worst.last_register() > allowed:
                yield (
                    f"{worst} uses R{worst.last_register()}, "
                    f"but setmaxnreg {limit} leaves R0 to R{allowed}"
                )


def problems(path: str) -> list[str]:
    try:
        return list(Kernel(Path(path).read_text()).breaches())
    except (OSError, UnreadableError) as error:
        return [str(error)]


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    report = [f"{path}: {problem}" for path in sys.argv[1:] for problem in problems(path)]
    sys.exit("\n".join(report) or 0)
