"""The constants that the model's C is compiled with, as macros such as EVENT_BLOCK."""

from enum import IntEnum, IntFlag, auto

from profroof.collectors.isa.operation import REGISTERS, Kind


class Event(IntFlag):
    """Of one entry in a window. The two bits from LEVEL up tell what served a miss: L2 is 1, and DRAM 3."""

    BLOCK = 1
    MISPREDICTED = 2
    JUMPED = 4
    """These two tell how the block before it ended."""
    MISSES = 8
    FAR_PAGE = 16
    """Its page is only in the second TLB."""
    WALK = 32
    STREAMS = 64
    FURTHER_LANE = 128
    LEVEL = 256
    STORES = 1024


class Is(IntFlag):
    """Of an operation, or of one step: one execution of it."""

    LOAD = auto()
    STORE = auto()
    VECTOR = auto()
    IN_FRAME = auto()
    INDIRECT = auto()
    CONVERTS_LONG = auto()
    PREFETCHED = auto()
    """Its loop prefetches."""
    CHASED = auto()
    """Its address comes from what it loaded before."""
    ONE_LANE = auto()
    """Vector code would still run it for each element."""
    MOVABLE = auto()
    """It is an add in a recurrence, and could be done beside it if the terms were in another order."""
    HEADER = auto()
    EXIT = auto()
    ONE_WAY = auto()
    SKIPPED = auto()
    GUARDED = auto()
    AROUND = auto()
    OUTER = auto()
    """These seven are as in `protocol.Control`."""
    NEEDS_MASK = auto()
    """It is a store that only some lanes of a vector would make."""
    NEW_LINE = auto()
    """The code runs on into another line of 64 bytes."""
    MISPREDICTED = auto()
    TAKEN = auto()
    FAR_PAGE = auto()
    WALK = auto()
    STREAMS = auto()
    SEQUENTIAL = auto()
    """It misses a line beside one that was just used."""
    STRIDED = auto()
    """It misses, and has gone as far as the time before."""
    CONSECUTIVE = auto()
    """Its bytes follow those of the time before."""
    BLOCKED = auto()
    """It loads more than a recent store wrote, and so cannot take the bytes from that."""
    DIRTIES = auto()
    """It is the first store to a line since that came in."""
    KNOWN_DIVISOR = auto()
    FURTHER_LANE = auto()
    DROPPED = auto()
    """It takes no time and no room, but its line still has to come."""


class Unit(IntEnum):
    """configs/cores.toml has how many there are of each."""

    NONE = 0
    INTEGER = auto()
    INTEGER_MULTIPLY = auto()
    INTEGER_DIVIDE = auto()
    BRANCH = auto()
    ADD = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    SHUFFLE = auto()
    VECTOR = auto()
    LOAD = auto()
    VECTOR_LOAD = auto()
    STORE = auto()
    VECTOR_STORE = auto()
    SERIAL = auto()


class Change(IntFlag):
    """Ways to rewrite a window, or the core that runs it. rewrites.c has each."""

    SHARED_CORE = auto()
    NO_MISPREDICTIONS = auto()
    NO_TLB_MISSES = auto()
    NO_CONFLICTS = auto()
    NO_LATENCY = auto()
    NO_DRAM = auto()
    NO_L3 = auto()
    NO_L2 = auto()
    INLINED = auto()
    NO_DIVIDES = auto()
    NO_DEPENDENCIES = auto()
    BRANCHLESS = auto()
    PREFETCHED = auto()
    PACKED = auto()
    UNCHAINED = auto()
    REGROUPED = auto()
    RECIPROCALS = auto()
    FUSED = auto()
    OPTIMIZED = auto()
    VECTORIZED = auto()
    INTERLEAVED = auto()


def macros() -> dict[str, int]:
    groups: dict[str, type[IntEnum | IntFlag]] = {
        "EVENT": Event,
        "IS": Is,
        "KIND": Kind,
        "UNIT": Unit,
        "CHANGE": Change,
    }
    named = {
        f"{prefix}_{name}": int(value)
        for prefix, group in groups.items()
        for name, value in group.__members__.items()
    }
    return named | {"UNITS": len(Unit), "REGISTERS": REGISTERS}
