"""Turns the ticks into seconds per function and thread."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from profroof.collectors.protocol import PROGRAM, Row
from profroof.collectors.samples.log import MARKERS, Log, ThreadId, Tick
from profroof.data.run import Scope, quantities

# That of a huge page.
_LONGEST_FAULT_SECONDS = 500e-6
# Linux books its time this late at most. What it books further from any fault is that of interrupts.
_BOOKING_TICKS = 10
# Against a loop that watches the clock, the measured pauses were right to well within this share.
PAUSE_UNCERTAINTY = 0.25
# Of the time that scaling adds for work done while the program was slowed, which no sample saw.
UNSEEN_UNCERTAINTY = 0.1
# A number of threads counts as used if that many were at work for this share of the time.
_THREADS_MIN_SHARE = 0.02


@dataclass
class Stay:
    """The time that some thread, or one given thread, spent in a scope."""

    samples: int = 0
    thread_samples: int = 0
    variance: float = 0.0
    paused: float = 0.0
    unseen: float = 0.0
    guessed: float = 0.0
    last_number: int = -2
    seconds_by_threads: defaultdict[int, float] = field(default_factory=lambda: defaultdict(float))

    def add(self, number: int, tick: Tick, scale: float, threads: int = 1) -> None:
        seconds = tick.seconds - tick.pause
        self.seconds_by_threads[threads] += seconds * scale
        self.paused += tick.pause * scale
        self.unseen += seconds * abs(scale - 1)
        self.guessed += tick.guessed * scale
        self.samples += 1
        self.thread_samples += threads
        # Only the ends of a visit are uncertain. For visits shorter than a tick this is Poisson's error.
        if number > self.last_number + 1:
            self.variance += (tick.seconds * tick.spread * scale) ** 2
        self.last_number = number

    @property
    def seconds(self) -> float:
        return sum(self.seconds_by_threads.values())

    @property
    def error(self) -> float:
        return _error(self.variance, self.paused, self.unseen, self.guessed)

    @property
    def threads(self) -> int:
        covered = 0.0
        for threads in sorted(self.seconds_by_threads, reverse=True):
            covered += self.seconds_by_threads[threads]
            if covered >= _THREADS_MIN_SHARE * self.seconds:
                return max(threads, 1)
        return 1


def _error(variance: float, paused: float, unseen: float, guessed: float) -> float:
    return math.hypot(math.sqrt(variance), PAUSE_UNCERTAINTY * paused, UNSEEN_UNCERTAINTY * unseen, guessed)


def rows(log: Log) -> list[Row]:
    if log.wall_seconds is None:
        return []
    whole, idle = Stay(), Stay()
    parts: defaultdict[ThreadId, Stay] = defaultdict(Stay)
    for number, tick in log.numbered():
        if tick.scale:
            whole.add(number, tick, tick.scale, len(tick.working))
            if not tick.working:
                idle.add(number, tick, tick.scale)
        for thread, _ in tick.timed():
            parts[thread].add(number, tick, tick.scale_of(thread))
    places = thread_places(log)
    result = [
        Row(PROGRAM, quantities.SECONDS, stay.seconds, "estimated", stay.error, *places[thread])
        for thread, stay in parts.items()
    ]
    result += _waiting_rows(log, places)
    result += scope_rows(log, lambda tick, thread: [tick.working[thread]])
    longest = max((row.value for row in result if row.quantity == quantities.SECONDS), default=0.0)
    return [*_program_rows(log, log.wall_seconds, whole, idle, longest), *result]


def scope_rows(
    log: Log, scopes_of: Callable[[Tick, ThreadId], Iterable[Scope | None]], *, by_thread: bool = True
) -> list[Row]:
    """A scope's seconds are the wall time during which any thread was in it, less the sampler's pauses."""
    scopes: defaultdict[Scope, Stay] = defaultdict(Stay)
    parts: defaultdict[tuple[ThreadId, Scope], Stay] = defaultdict(Stay)
    in_system_calls: defaultdict[Scope, float] = defaultdict(float)
    faults: Counter[Scope] = Counter()
    in_kernel: defaultdict[Scope, float] = defaultdict(float)
    last_faults: dict[ThreadId, int] = {}
    for index, (number, tick) in enumerate(log.numbered()):
        last_faults |= {thread: index for thread, (count, _) in tick.faults.items() if count}
        scales: defaultdict[Scope, list[float]] = defaultdict(list)
        for thread in tick.working:
            scale = tick.scale_of(thread)
            for scope in scopes_of(tick, thread):
                if not scope or scope is MARKERS:
                    continue
                if scale:
                    scales[scope].append(scale)
                if scale and by_thread:
                    parts[thread, scope].add(number, tick, scale)
                if thread in tick.in_system_calls:
                    in_system_calls[scope] += tick.seconds
                elif thread in tick.faults and index - last_faults.get(thread, -math.inf) <= _BOOKING_TICKS:
                    faults[scope] += tick.faults[thread][0]
                    in_kernel[scope] += tick.faults[thread][1]
        for scope, each in scales.items():
            scopes[scope].add(number, tick, max(each), len(each))
    # Samples are lost in some phases more than in others, so any scope may have had all of that time.
    lost = log.lost_share * sum(tick.seconds * tick.scale for tick in log.ticks)
    result = []
    for scope, stay in scopes.items():
        result.append(Row(scope, quantities.SECONDS, stay.seconds, "estimated", max(stay.error, lost)))
        result.append(Row(scope, quantities.SAMPLES, stay.samples, "counted"))
        result.append(Row(scope, quantities.THREAD_SAMPLES, stay.thread_samples, "counted"))
        result.append(Row(scope, quantities.THREADS, stay.threads, "estimated"))
        if scope in in_system_calls:
            seconds = min(in_system_calls[scope], stay.seconds)
            result.append(Row(scope, quantities.SYSTEM_CALL_SECONDS, seconds, "estimated"))
    for scope, count in (+faults).items():
        seconds = min(in_kernel[scope], count * _LONGEST_FAULT_SECONDS)
        result.append(Row(scope, quantities.PAGE_FAULTS, count, "estimated"))
        result.append(Row(scope, quantities.PAGE_FAULT_SECONDS, seconds, "estimated"))
    places = thread_places(log) if parts else {}
    for (thread, scope), stay in parts.items():
        result.append(Row(scope, quantities.SECONDS, stay.seconds, "estimated", stay.error, *places[thread]))
    return result


def thread_places(log: Log) -> dict[ThreadId, tuple[int, int]]:
    """Numbers processes and threads in the order in which they were first seen."""
    first = {thread: spans[0].start for thread, spans in log.waits.items() if spans}
    for index, tick in enumerate(log.ticks):
        for thread in tick.working:
            first[thread] = min(first.get(thread, index), index)
    processes: dict[int, int] = {}
    return {
        thread: (processes.setdefault(thread[0], len(processes)), number)
        for number, thread in enumerate(sorted(first, key=lambda thread: (first[thread], thread)))
    }


def _waiting_rows(log: Log, places: dict[ThreadId, tuple[int, int]]) -> Iterator[Row]:
    """From running sums, since hundreds of threads may each sleep through every tick."""

    def running_sum(figure: Callable[[Tick], float]) -> list[float]:
        return [0.0, *accumulate(figure(tick) if tick.scale else 0.0 for tick in log.ticks)]

    kept = running_sum(lambda tick: 1)
    sums = [
        running_sum(lambda tick: (tick.seconds - tick.pause) * tick.scale),
        running_sum(lambda tick: tick.pause * tick.scale),
        running_sum(lambda tick: (tick.seconds - tick.pause) * abs(tick.scale - 1)),
        running_sum(lambda tick: tick.guessed * tick.scale),
    ]
    for thread, spans in log.waits.items():
        seconds, *uncertainties = (sum(each[span.stop] - each[span.start] for span in spans) for each in sums)
        variance, last = 0.0, -1.0
        for span in spans:
            if ticks := kept[span.stop] - kept[span.start]:
                if kept[span.start] != last:
                    variance += ((sums[0][span.stop] - sums[0][span.start]) / ticks) ** 2
                last = kept[span.stop]
        if seconds:
            error = _error(variance, *uncertainties)
            yield Row(PROGRAM, quantities.WAITING_SECONDS, seconds, "estimated", error, *places[thread])


def _program_rows(log: Log, wall_seconds: float, whole: Stay, idle: Stay, longest: float) -> Iterator[Row]:
    """A function's system calls go on while the program is slowed, so its time can exceed the ticks' sum."""
    if log.is_native:
        seconds = max(0.0, wall_seconds - whole.paused)
        yield Row(PROGRAM, quantities.SECONDS, seconds, "hardware", PAUSE_UNCERTAINTY * whole.paused)
    elif whole.samples:
        yield Row(PROGRAM, quantities.SECONDS, max(whole.seconds, longest), "estimated", whole.error)
    elif not log.ticks:
        yield Row(PROGRAM, quantities.SECONDS, wall_seconds, "estimated", wall_seconds)
    else:
        return
    yield Row(PROGRAM, quantities.SAMPLES, whole.samples, "counted")
    yield Row(PROGRAM, quantities.THREADS, whole.threads, "estimated")
    yield Row(PROGRAM, quantities.WAITING_SECONDS, idle.seconds, "estimated", idle.error)
    if log.queued_seconds is not None and wall_seconds:
        queued = log.queued_seconds * min(whole.seconds / wall_seconds, 1)
        yield Row(PROGRAM, quantities.QUEUED_SECONDS, queued, "estimated")
