"""What every collector offers, and what one pass of it gives."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, IntFlag, auto
from typing import TYPE_CHECKING, NamedTuple, Protocol

from profroof.data.run import Origin, Scope, Setting
from profroof.host.child import Launch, Outcome

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from profroof.collectors.loops.finder import Loops
    from profroof.collectors.timemodel.trace import Trace

PROGRAM = Scope(kind="program", name="(whole program)")
# For a pass that counts: spinning would count as work, and for as long as the collector makes the wait.
NO_SPINNING = {
    "OMP_WAIT_POLICY": "passive",
    "GOMP_SPINCOUNT": "0",
    "KMP_BLOCKTIME": "0",
    "OPENBLAS_THREAD_TIMEOUT": "4",
}
SIMULATION_MISSES = "hardware prefetch, sharing between cores, instruction fetch and Linux's own traffic"

Visits = Mapping[Scope, "ArrayLike"]
"""For each region, when it was open: pairs of nanoseconds of CLOCK_MONOTONIC."""


class Tracing(Enum):
    """How much of a run goes through the tracer's cache simulator."""

    BURSTS = "bursts"
    """Between them the program runs at full speed, and is timed."""
    THROUGHOUT = "throughout"
    """All of it, on a sample of the lines. The bytes are repeatable, and there is no time."""
    EXACT = "exact"
    """Every access. There is no time."""
    NONE = "none"
    """It only counts, to tell whether the work is the same each time."""
    TIME_ONLY = "time only"
    """It gives the rows of a timing pass, where the kernel will not sample a native run."""


class Row(NamedTuple):
    """A measurement before it has its place in a run."""

    scope: Scope
    quantity: str
    value: float
    origin: Origin
    error: float | None = None
    process: int | None = None
    thread: int | None = None
    callee: Scope | None = None


class Place(NamedTuple):
    path: str
    """As in /proc/PID/maps."""
    offset: int


class Control(IntFlag):
    """What an instruction is to its innermost loop."""

    HEADER = auto()
    EXIT = auto()
    """A branch that has left the loop."""
    ONE_WAY = auto()
    """A branch to code that hardly ran, or past it."""
    SKIPPED = auto()
    """Some iterations go past it."""
    GUARDED = auto()
    """A branch could go past it, whether or not any has."""
    OUTER = auto()
    """Its loop holds another."""
    AROUND = auto()
    """It only enters that loop again, and has the same line in the source."""


class Stretch(NamedTuple):
    """Instructions that ran one after the other."""

    place: Place
    instructions: int
    executions: int


Figures = Mapping[str, float]
"""By quantity."""


class Sampled(NamedTuple):
    seconds: float = 0.0
    samples: int = 0

    def plus(self, other: "Sampled") -> "Sampled":
        return Sampled(self.seconds + other.seconds, self.samples + other.samples)


class Detail(Protocol):
    """What a pass knows of each instruction. Which functions deserve it shows only after the last pass."""

    def stretches(self, functions: set[Scope]) -> list[Stretch]:
        """None at all from a pass that does not count."""

    def loop_rows(self, functions: set[Scope], loops: "Loops") -> list[Row]: ...

    def instruction_counts(self, functions: set[Scope], loops: "Loops") -> Mapping[Place, Figures]:
        """With the parts of FLOPs and of L1's bytes, and the whole bytes of each further level."""

    def sampled_stacks(self) -> Mapping[tuple[Place, ...], Sampled]:
        """Each from the instruction outwards. Threads that ran at once share those seconds."""


@dataclass
class PassResult:
    outcome: Outcome
    rows: list[Row]
    settings: dict[str, Setting] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    """What the collector could not follow. Any of these makes the pass incomplete."""
    known_misses: dict[str, str] = field(default_factory=dict)
    may_vary: bool = False
    """Whether the program took an input that can differ between passes, such as the clock."""
    notes: list[str] = field(default_factory=list)
    detail: Detail | None = None
    went_native: bool = False
    """The tracer met what it cannot follow, and the program ran on without it. `problems` says what."""
    full_speed_spans: list[tuple[int, int]] = field(default_factory=list)
    """When the tracer only counted, in nanoseconds of CLOCK_MONOTONIC."""
    trace: "Trace | None" = None
    """Windows of what it ran, for the time model."""
    visits: Visits = field(default_factory=dict)
    """From the timer, for a launch that `keeps_visits`."""
    beside: "PassResult | None" = None
    """What perf measured in the same run."""


@dataclass
class Reading:
    """One pass, as another tool's output tells it."""

    rows: list[Row]
    command: list[str] = field(default_factory=list)
    exit_status: int | None = None
    settings: dict[str, Setting] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    known_misses: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Collector(Protocol):
    """Making one builds what it needs, and raises ProfroofError if it cannot work here."""

    @property
    def name(self) -> str: ...

    def collect(self, launch: Launch, /) -> PassResult:
        """Runs the program once, through `child.run`."""


@dataclass(frozen=True)
class PassStep:
    """A Collector for one of the passes that a back end can make."""

    name: str
    description: str
    make: Callable[[Launch], PassResult]
    is_needed: Callable[[], bool] = lambda: True

    def collect(self, launch: Launch, /) -> PassResult:
        return self.make(launch)
