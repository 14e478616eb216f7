"""Made-up machines, for a planner's unit tests."""

from dataclasses import dataclass, replace

from . import _native
from ._arguments import Size, size
from ._machine import Machine


@dataclass(frozen=True)
class MockMachine:
    """Describes a machine that need not exist: `MockMachine().ram("64G", "40G").card("24G").open()`.

    Each method returns a new description. GPUs get their HIP ordinals in the order in which they are added.
    """

    _parts: tuple[tuple[str, int, int], ...] = ()

    def ram(self, total: Size, available: Size) -> "MockMachine":
        """Set the host's RAM, and how much of it is available."""
        return self._with("ram", total, available)

    def card(self, total: Size, used: Size = 0) -> "MockMachine":
        """Add a discrete card with `total` of VRAM."""
        return self._with("card", total, used)

    def apu(self, gtt: Size, used: Size = 0) -> "MockMachine":
        """Add an APU that may allocate up to `gtt` of the host's RAM."""
        return self._with("apu", gtt, used)

    def open(self) -> Machine:
        """Open the machine, which then works like any other, except that it cannot be claimed."""
        machine = Machine.__new__(Machine)
        machine._native = _native.Machine.mock(list(self._parts))
        return machine

    def _with(self, part: str, first: Size, second: Size) -> "MockMachine":
        return replace(self, _parts=(*self._parts, (part, size(first), size(second))))
