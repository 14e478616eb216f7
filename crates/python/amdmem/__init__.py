"""How much memory an AMD GPU really has for you.

    >>> free, total = amdmem.mem_get_info(0)  # in place of torch.cuda.mem_get_info

Sizes are bytes. Plan with `free`; size with `usable`. Importing this starts no runtime.
"""

from ._errors import Error, IncompleteReadingWarning
from ._machine import Device, Machine, device, devices, fit, room_for, wait
from ._native import DEFAULT_MARGIN, VERSION, parse_size
from ._query import mem_get_info, query
from ._results import Finding, Fit, Holder, Holders, Memory, PoolFit, Portion, Waited

__version__ = VERSION

__all__ = [
    "DEFAULT_MARGIN",
    "Device",
    "Error",
    "Finding",
    "Fit",
    "Holder",
    "Holders",
    "IncompleteReadingWarning",
    "Machine",
    "Memory",
    "PoolFit",
    "Portion",
    "Waited",
    "device",
    "devices",
    "fit",
    "mem_get_info",
    "parse_size",
    "query",
    "room_for",
    "wait",
]
