"""The names of what the time model keeps in a run. Each is the last word of a quantity."""

from enum import StrEnum, auto


class Part(StrEnum):
    """Of a kernel's time, in the order in which the model takes them away."""

    BUSY_HOST = auto()
    BRANCHES = auto()
    TLB = auto()
    CONFLICTS = auto()
    MEMORY_LATENCY = auto()
    DRAM = "DRAM"
    L3 = "L3"
    L2 = "L2"
    CALLS = auto()
    DIVIDER = auto()
    DEPENDENCIES = auto()
    CORE = auto()


class Remedy(StrEnum):
    BRANCHLESS = auto()
    HUGE_PAGES = auto()
    PADDED = auto()
    PREFETCHED = auto()
    PACKED = auto()
    """Its accesses use whole lines, in order."""
    INTERCHANGED = auto()
    """And its iterations are independent."""
    INTERCHANGED_VECTORS = auto()
    """And it has vectors of 16 bytes."""
    UNCHAINED = auto()
    REGROUPED = auto()
    """A recurrence sums its other terms first, and multiplies by reciprocals."""
    RECIPROCALS = auto()
    """For the divisors that come again."""
    NO_DIVIDES = auto()
    INLINED = auto()
    FUSED = auto()
    OPTIMIZED = auto()
    VECTORS = auto()
    """As wide as compilers make them for this CPU."""
    INTERLEAVED_VECTORS = auto()
    """As LLVM makes them: several in each iteration, and scalar code for the elements left over."""


class Seen(StrEnum):
    """Events of the windows, scaled to the whole run."""

    BRANCHES = auto()
    MISPREDICTIONS = auto()
    MISPREDICTED_TARGETS = auto()
    """Those of indirect jumps and calls."""
    MISPREDICTED_EXITS = auto()
    """Those of the branches that end a loop."""
    PAGE_WALKS = auto()
    CONFLICT_MISSES = auto()
    CHASED_LOADS = auto()
    STRIDED_MISSES = auto()
    SCATTERED_MISSES = auto()
    """These two are of L1, and use half of their line or less."""
    SPARSE_BYTES = auto()
    """What they use."""
    DIVIDES = auto()
    KNOWN_DIVISORS = auto()
    INTEGER_DIVIDES = auto()
    ROOTS = auto()
    COMPARED_ROOTS = auto()
    CALLS = auto()
    RETURNS = auto()
    FRAME_ACCESSES = auto()
    ITERATIONS = auto()
    RUNS = auto()
    """Of a loop, each from its entry to its end or to the window's."""
    ATOMICS = auto()
    FALSELY_SHARED = auto()
    TRULY_SHARED = auto()
    """These two are accesses to lines that another thread uses meanwhile."""
    SUBNORMAL = auto()
    """Instructions, in the share of the ticks that found a subnormal number in an operand."""


class Resource(StrEnum):
    """Of the core."""

    ISSUE = auto()
    ARITHMETIC = auto()
    LOADS = auto()
    STORES = auto()


class Trait(StrEnum):
    """Of a loop: what bears on its vectorisation."""

    KNOWN = auto()
    """The others have been looked for."""
    REDUCTION = auto()
    SUM_IN_MEMORY = auto()
    RECURRENCE = auto()
    CHASE = auto()
    CARRIED_IN_MEMORY = auto()
    CARRIED_VALUE = auto()
    KEPT_ELEMENT = auto()
    """For the next iteration. A compiler does that too, where the source loads it again."""
    CALLS = auto()
    NESTS = auto()
    """It holds another loop."""
    SERIAL_INSTRUCTION = auto()
    ROOT = auto()
    CONVERTS_LONG = auto()
    """Between floating point and integers of 64 bits."""
    CONDITIONS = auto()
    CONDITIONAL_STORE = auto()
    EARLY_EXIT = auto()
    UNTRIED_BRANCH = auto()
    """It tests its data, and the code on one side hardly ran."""
    GATHER = auto()
    SCATTER = auto()
    STRIDE = auto()
    BACKWARDS = auto()
    COLUMNS = auto()
    """It strides over whole lines, and no array would have to in another order of its nest."""
    NO_ARRAYS = auto()
    REPEATS = auto()
    """Each time that it is entered, it goes over the same elements."""
    UNBROKEN = auto()
    """Its recurrence goes on from each time that it is entered to the next."""
    COLLISIONS = auto()
    """It updates elements through indices, and near iterations meet at the same one."""
    CONDITIONAL_FIELDS = auto()
    """It stores to the fields of structures under a condition."""
    MANY_ARRAYS = auto()
    """They are too many for a compiler to check at run time whether they overlap."""


# With one of these, vector code would be wrong, or no compiler writes it.
BARS_VECTORS = frozenset(
    {Trait.RECURRENCE, Trait.CHASE, Trait.CARRIED_IN_MEMORY, Trait.CARRIED_VALUE, Trait.CALLS}
    | {Trait.SERIAL_INSTRUCTION, Trait.SCATTER, Trait.NO_ARRAYS, Trait.EARLY_EXIT, Trait.CONDITIONAL_FIELDS}
    | {Trait.NESTS}
)
