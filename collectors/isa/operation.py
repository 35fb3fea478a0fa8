"""An instruction as the time model takes it, in terms that know no instruction set."""

from enum import IntEnum, auto
from typing import NamedTuple

# Registers go by a number under this one. 0 is none.
REGISTERS = 96


class Kind(IntEnum):
    """What it does beside any load and store. configs/cores.toml has the latencies under these names."""

    MOVE = 0
    """Also a plain load or store, and what does nothing."""
    INTEGER = auto()
    INTEGER_ADD = auto()
    INTEGER_MULTIPLY = auto()
    INTEGER_DIVIDE = auto()
    SELECT = auto()
    BRANCH = auto()
    JUMP = auto()
    CALL = auto()
    RETURN = auto()
    SAVE = auto()
    """Of a register, to the stack or back."""
    ADD = auto()
    MULTIPLY = auto()
    FMA = auto()
    DIVIDE = auto()
    ROOT = auto()
    EXTREME = auto()
    """A minimum or a maximum."""
    COMPARE = auto()
    CONVERT = auto()
    TRANSFER = auto()
    """Between the general registers and the vectors."""
    VECTOR = auto()
    VECTOR_MULTIPLY = auto()
    SHUFFLE = auto()
    PERMUTE = auto()
    """A shuffle across more than 128 bits."""
    GATHER = auto()
    ATOMIC = auto()
    PREFETCH = auto()
    STRING = auto()
    SLOW = auto()
    """Microcode, a fence or a system call."""


class Operation(NamedTuple):
    kind: Kind
    sources: tuple[int, ...] = ()
    """A divisor comes first, and so does what an FMA adds: or else 0, if that is in memory."""
    results: tuple[int, ...] = ()
    addressing: tuple[int, ...] = ()
    """The registers of its address."""
    loads: bool = False
    stores: bool = False
    accesses: int = 0
    """The events that it has in a window."""
    vector_bytes: int = 0
    """What it uses of a vector register. 0 if it has none."""
    element_bytes: int = 0
    """Of floating-point arithmetic."""
    is_in_frame: bool = False
    """Its address is a fixed distance from the stack pointer or from the usual frame pointer."""
    is_indirect: bool = False
    vector_registers: int = 0
    """A bit for each that it uses."""
    masked_lanes: int = 0
    """Of a store whose mask is in a vector."""
    converts_long: bool = False
    """Between floating point and an integer of 64 bits."""
