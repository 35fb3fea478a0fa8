"""The memory that the runtime and profroof share.

The runtime is compiled with each of these constants as a macro, such as HEADER_LEAVE, and asserts that its
structures agree. One file holds a header with the tables of all processes, the simulated last caches, a
context for each live thread, and the ledger of marked regions.
"""

import struct
from enum import IntEnum, IntFlag

from profroof.collectors.regions import layout as markers
from profroof.collectors.timemodel.layout import Event
from profroof.data.machine import FADE_PARTS


class Limit(IntEnum):
    CONTEXTS = 1024
    ACCOUNTS = 1 << 20
    """An account is a set of counters: one for each block, and one for each masked arithmetic instruction."""
    INSTRUCTIONS = 1 << 24
    """Of all blocks together."""
    FORMS = 1 << 18
    FORM_BUCKETS = 1 << 17
    LEVELS = 3
    PARTS = FADE_PARTS
    """Of a measured last cache."""
    CLASSES = 32
    """Of lines. Sampling simulates one of them beyond L1."""
    SKETCHES = 4
    FOOTPRINTS = 1 << 13
    """Of one thread's blocks."""
    UNNOTED_ACCESSES = 4
    """So many sampled ones come before a block gets a footprint."""
    FOOTPRINT_REGISTERS = 1024
    """In each half of a footprint: one for the odd bursts, and one for the even ones."""
    NAMES = markers.NAMES
    QUANTITIES = 256
    """In the sums of a region."""
    WORTH = 1 << 22
    """Words in the ledger's lists of what accounts are worth."""
    SWITCHES = 1 << 14
    """Between bursts and full speed, whose times are kept."""
    STRATA = 1 << 18
    """Of one thread."""
    FILES = 4096
    """With code, whose allocators and interpreters are known."""
    HOOKS = 24
    SITES = 1 << 14
    """Of allocation, each with so many callers:"""
    SITE_FRAMES = 29
    CODE_BYTES = 4 << 20
    """Of the copies of Python's code objects."""
    DATA_USES = 1 << 15
    USE_REGISTERS = 256
    """In the footprint of each of those."""
    LINE_USES = 1 << 19
    WINDOWS = 256
    EVENTS = 10 << 10
    """Of one window."""
    PROBES = 2048


class Probe(IntEnum):
    """What one probe of the core's speed runs."""

    CHAIN_CYCLES = 1536
    NOPS = 9600


class Captures(IntEnum):
    REGISTERS = 64 << 10
    WINDOWS = 512 << 10


class Mode(IntEnum):
    """As `Tracing` in the collectors' protocol."""

    BURSTS = 0
    THROUGHOUT = 1
    EXACT = 2
    NONE = 3


class Header(IntEnum):
    DOORBELL = 0
    """Bumped at each request."""
    SERVER_ASLEEP = 4
    SERVER_PID = 8
    MODE = 12
    CONTEXTS_USED = 16
    NOTICES = 20
    EXEC_ERRNO = 24
    EXECS_UNDER_WAY = 28
    """Begun, and the runtime has not yet arrived in the new program."""
    LEAVE = 32
    """Set once all threads are to go on natively."""
    HAS_MARKERS = 36
    ACCOUNTS_USED = 40
    SAMPLING = 44
    """Set once a thread has made EXACT_ACCESSES, or has left a burst."""
    EXACT_ACCESSES = 48
    """In units of 1,024; the largest number stands for all."""
    INSTRUCTIONS_USED = 52
    WARM_LINES = 56
    """The sampled lines that replace all that a last cache held."""
    IS_IN_STEP = 60
    """Other ranks have their bursts at the same times."""
    DELAY_TICKS = 64
    DURATION_TICKS = 68
    HAS_BEGUN = 72
    SWITCH_COUNT = 76
    ORIGIN_NS = 80
    END_NS = 88
    """Set if the measurement ended before the program."""
    EXIT_NS = 96
    """When the program's first process began to exit."""
    READER_PID = 104
    """Of the process that reads the samples."""
    REQUESTS = 192
    """A byte for each context, set while it waits for an answer."""
    LAST_SHAPE = REQUESTS + Limit.CONTEXTS
    RUNTIME_PATH = 2048
    MARKERS_PATH = 6144
    RING_PATH = 6208
    FIRST_TLB_ENTRIES = 6272
    SECOND_TLB_ENTRIES = 6276
    OWNERS = 8192
    """The thread in each context."""
    SWITCH_TICKS = 64 << 10
    FORM_BUCKETS = 1 << 20
    FORMS = 2 << 20
    ORIGINS = 48 << 20
    BLOCKS = 64 << 20
    INSTRUCTIONS = 96 << 20
    """The number of each one's form, block by block."""
    CAPTURES = 256 << 20
    LAST_CACHES = 304 << 20


class Notice(IntEnum):
    """Bit numbers of what the runtime has to tell."""

    MAY_VARY = 0
    UNTRACED_PROGRAM = 1
    HANDLED_FAULT = 2
    USES_GS = 3
    NO_CONTEXT = 4
    NO_MEMORY = 5
    NEW_PID_NAMESPACE = 6
    LOAD_FAILED = 7
    TOO_MUCH_CODE = 8
    NO_TIMER = 9
    USES_TICK_SIGNAL = 10
    SANDBOX = 11
    REFUSED = 12
    """By the server, which has noted why."""


class State(IntEnum):
    """Of a thread."""

    RUNNING = 0
    IN_CALL = 1
    NATIVE = 2


class Context(IntEnum):
    """Offsets in a thread's context."""

    REGISTERS = 0
    FLAGS = 128
    PC = 136
    SPILLS = 144
    SELF = 168
    STACK = 176
    RESUME = 184
    PENDING_SIGNAL = 192
    STATE = 200
    MAILBOX = 4096
    RECORDS = 64 << 10
    STRATA_USED = 128 << 10
    IS_MEASURING = STRATA_USED + 4
    TRACED = 16 << 20
    """The executions of each account in the code that traces."""
    QUIET = 24 << 20
    """Two words for each account: first, its executions in the code that only counts."""
    FOOTPRINT_OF = 40 << 20
    """Four bytes for each account. Past UNNOTED_ACCESSES, they number its footprint."""
    FOOTPRINTS = 44 << 20
    STRATA = 60 << 20
    ATTRIBUTION = 768 << 20
    SIZE = 896 << 20


class Origins(IntEnum):
    """Offsets in `struct origins`."""

    FILES = 4096
    SITES = FILES + Limit.FILES * (80 + 8 * Limit.HOOKS)
    CODES = SITES + Limit.SITES * (24 + 8 * Limit.SITE_FRAMES)


class Attribution(IntEnum):
    """Offsets in `struct attribution`, which begins with the length of each of these tables."""

    DATA_USES = 8 << 20
    LINE_USES = DATA_USES + Limit.DATA_USES * (80 + Limit.USE_REGISTERS)


class Owner(IntEnum):
    """Of memory. The runtime's sites come before these, and profroof's owners after."""

    HEAP = Limit.SITES
    STACK = HEAP + 1


class Role(IntEnum):
    """Of a file's code, in a process that runs Python."""

    EXTENSION = 0
    SYSTEM = 1
    INTERPRETER = 2


class Hook(IntEnum):
    """What a block begins: an allocator with the arguments of this one, or a part of Python's loop."""

    NONE = 0
    MALLOC = 1
    CALLOC = 2
    REALLOC = 3
    MEMALIGN = 4
    POSIX_MEMALIGN = 5
    FREE = 6
    EVAL_ENTRY = 7
    EVAL = 8


PLACE_INSTRUCTION_BITS = 24


class Ledger(IntEnum):
    USED = 0
    WORTH_AT = 4096
    WORTH = WORTH_AT + 4 * Limit.ACCOUNTS
    REGIONS = WORTH + 4 * Limit.WORTH


class Spoiled(IntEnum):
    """Why a region's sums are not whole."""

    BY_KILL = 1
    BY_FORK = 2


class Request(IntEnum):
    MAPPING = 0
    """Which one holds PC. The answer is a MAPPING and its path; or nothing, if no code can run there."""
    FORM = 1
    """To add the form of the instruction that DATA starts with. The answer is nothing if it has none."""
    WORTH = 2
    """To tell the ledger what the accounts of the block NUMBER are worth."""
    OBSTACLE = 3
    """To note that the instruction in DATA, at the offset PC of the file NUMBER, cannot be followed."""
    OWNER = 4
    """Whose memory PC is in. The answer is a MAPPING, with the owner in place of the file; or nothing."""


class Mailbox(IntEnum):
    ANSWER = 0
    """0 until there is one, and then an Answer."""
    REQUEST = 4
    TID = 8
    NUMBER = 12
    PC = 16
    LENGTH = 24
    DATA = 64


class Answer(IntEnum):
    DONE = 1
    NOTHING = 2
    REFUSED = 3


class Flow(IntEnum):
    """Where an instruction leads."""

    NEXT = 0
    JUMP = 1
    BRANCH = 2
    CALL = 3
    RETURN = 4
    SYSCALL = 5
    TRAP = 6


class Trait(IntFlag):
    """Of a block's account."""

    MOVES = 1
    """It has an access that is not fixed."""
    LATE = 2
    """It has an access whose size is not known until it runs."""
    LANES = 4
    """It counts the live lanes of its one instruction."""
    MARKED = 8
    """Regions get its counts."""
    COMPUTES = 16
    """It has arithmetic that is counted."""


# As `struct mapping`: its start, end and offset, the number of its file, and whether it can be rewritten.
MAPPING = struct.Struct("<QQQII")
# As `struct source`, which tells an account's code.
SOURCE = struct.Struct("<QIIIIHHHH")
SOURCE_FIELDS = ("offset", "next", "file", "hash", "first", "instructions", "accounts", "accesses", "traits")

# Among what an instruction is worth, beside quantities: it reads the cycle counter or a random number, or
# spins; it spins; its accesses that are not fixed; it calls, returns or jumps indirectly; its masks and
# strings.
TRAITS = UNREPEATABLE, SPINS, MOVING, TRANSFERS, MEASUREMENTS = (
    "unrepeatable",
    "spins",
    "moving",
    "transfers",
    "measurements",
)

# As `struct traffic_words` and `struct words`, which say what each is.
TRAFFIC = (
    *(f"{name}{level}" for name in ("fills", "write_backs") for level in range(Limit.LEVELS)),
    *("streamed_bytes", "demand", "cold_demand", "cold_fills", "cold_write_backs"),
)
WORDS = (
    *("executions", "quiet_executions", "updates", "quiet_instructions", "quiet_weight", "traced_weight"),
    *("loaded_bytes", "stored_bytes", "late_accesses"),
    *TRAFFIC,
    *(f"range{level}" for level in range(1, Limit.LEVELS)),
    *("write_allocates", "sampled_fills", "sampled_write_backs"),
    *("variance", "doubt", "skew", "skew_variance"),
    *(f"sketch{level}{number}" for level in range(1, Limit.LEVELS) for number in range(Limit.SKETCHES)),
)
# profroof adds, for each cache, the lines that the gaps between bursts leave uncertain; what counting cost;
# and the write-allocates that the CPU evades.
EXTENDED_WORDS = (*WORDS, *(f"unseen{level}" for level in range(Limit.LEVELS)), "counting_ns", "evaded")
# As `struct stratum`.
STRATUM = ("account", "switches", "quiet_weight", "traced_weight", *TRAFFIC)
# A region's sums go on with how its threads spent their time, as in `enum use`.
CYCLES = ("quiet_cycles", "traced_cycles", "call_cycles", "own_cycles")

SUMS = struct.Struct(f"<6Q{3 * Limit.QUANTITIES}q{Limit.CONTEXTS}Q")
LEDGER_BYTES = Ledger.REGIONS + Limit.NAMES * SUMS.size


def macros() -> dict[str, int]:
    groups: dict[str, type[IntEnum | IntFlag]] = {
        "MAX": Limit,
        "PROBE": Probe,
        "CAPTURES": Captures,
        "EVENT": Event,
        "MODE": Mode,
        "HEADER": Header,
        "NOTICE": Notice,
        "STATE": State,
        "CONTEXT": Context,
        "ORIGINS": Origins,
        "ATTRIBUTION": Attribution,
        "OWNER": Owner,
        "ROLE": Role,
        "HOOK": Hook,
        "LEDGER": Ledger,
        "SPOILED": Spoiled,
        "REQUEST": Request,
        "MAILBOX": Mailbox,
        "ANSWER": Answer,
        "FLOW": Flow,
        "TRAIT": Trait,
    }
    named = {
        f"{prefix}_{name}": int(value)
        for prefix, group in groups.items()
        for name, value in group.__members__.items()
    }
    return named | {
        "WORD_COUNT": len(WORDS),
        "STRATUM_WORDS": len(STRATUM),
        "SIZE_OF_SUMS": SUMS.size,
        "PLACE_INSTRUCTION_BITS": PLACE_INSTRUCTION_BITS,
    }
