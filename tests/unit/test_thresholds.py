"""Each threshold that decides whether a measurement is trusted, from just below and just above."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from support import MIB, SMALL_CACHES, fake_systems
from support.gpu_mock import base_unit, launch, raw_page, without
from support.perf_mock import plain, values

from profroof.collectors.isa.work import Extent
from profroof.collectors.ncu import saved as ncu
from profroof.collectors.perf import formulas, tally
from profroof.collectors.perf.collector import Selection
from profroof.collectors.perf.formulas import EventCount
from profroof.collectors.perf.live import counting, intervals, shares
from profroof.collectors.perf.live.recording import Recording
from profroof.collectors.perf.live.script import PerfSample
from profroof.collectors.perf.recipes import ByteWay, FlopWay
from profroof.collectors.perf.stat_text import StatLine
from profroof.collectors.protocol import PROGRAM, PassResult, Row
from profroof.collectors.samples import regions, samples, timed
from profroof.collectors.samples.log import MARKERS, Log, Tick
from profroof.collectors.valgrind.code import CodeSite
from profroof.collectors.valgrind.dumps import CostLine, Events, Listing
from profroof.collectors.valgrind.totals import Totals
from profroof.data.errors import UsageError
from profroof.data.machine import ComputeRate, Machine, MemoryRate, SizePoint, ThreadPoint
from profroof.data.options import RecordOptions
from profroof.data.run import Measurement, Scope
from profroof.data.run.quantities import FlopKind
from profroof.host.binary.symbols import Symbols
from profroof.host.child import Outcome
from profroof.host.topology import Topology
from profroof.recording import roofs
from profroof.recording.pmu import selftest
from profroof.recording.pmu.known_kernels import KnownKernel
from profroof.recording.results import first_run
from profroof.recording.results.builder import RunBuilder
from profroof.roofs import capacity, summary
from profroof.roofs.driver import Figure

WORK = Scope(kind="function", name="work")
DOUBLES = FlopWay(events={"doubles": {"precision": "fp64", "width_bits": 64}})
LINES = ByteWay(both={"lines": 1})
ONE_CORE = Topology("test", frozenset(), (0,), SMALL_CACHES, 1 << 30)


def sides(*cases):
    return pytest.mark.parametrize(("value", "expected"), cases)


def passes_self_test(quantity, way, count, **facts):
    kernel = KnownKernel(description="it", command=("it",), **facts)
    kernels = [kernel, KnownKernel(description="all", command=("all",), read=1, reaches=(quantity,))]

    def measure(names, measured):
        return dict.fromkeys(names, count if measured is kernel else 1)

    return bool(selftest.first_that_passes("it", quantity, {"way": way}, kernels, measure)[0])


@sides((94, False), (96, True), (104, True), (106, False))
def test_the_self_test_wants_flops_within_5_per_cent(value, expected):
    assert passes_self_test("flops", DOUBLES, value, flops=100, kind=FlopKind("fp64", 64, "add")) == expected


@sides((74, False), (76, True), (124, True), (126, False))
def test_the_self_test_wants_traffic_within_25_per_cent(value, expected):
    assert passes_self_test("bytes.L2", LINES, value, read=100, reaches=("bytes.L2",)) == expected


@sides((24, True), (26, False))
def test_the_self_test_allows_25_per_cent_at_a_level_that_a_kernel_stays_out_of(value, expected):
    assert passes_self_test("bytes.L2", LINES, value, read=100, stays_out_of=("bytes.L2",)) == expected


@sides((9, False), (11, True))
def test_a_lower_bound_must_see_1_per_cent_of_the_reads(value, expected):
    way = ByteWay(read={"lines": 1}, lower_bound=True)
    assert passes_self_test("bytes.L2", way, value, read=1000, reaches=("bytes.L2",)) == expected


@pytest.mark.parametrize(
    ("share", "other", "expected"), [(1, 991, True), (1, 989, False), (0.5, 901, True), (0.5, 899, False)]
)
def test_one_event_agrees_with_itself_to_1_per_cent_or_if_multiplexed_to_10(share, other, expected):
    assert tally.are_alike(EventCount(1000, share), EventCount(other, share)) == expected


def test_saved_runs_belong_together_within_20_per_cent_of_their_time():
    first = plain("10 fp_arith_inst_retired.scalar_double", seconds="10.0")
    assert values(first + plain("5 l1d.replacement", seconds="8.1"))["flops"] == 10
    with pytest.raises(UsageError):
        values(first + plain("5 l1d.replacement", seconds="7.9"))


@sides((24, False), (26, True))
def test_l1_bytes_take_an_arithmetic_instruction_for_every_four_accesses(value, expected):
    counts = {"doubles": EventCount(value), "lines": EventCount(100)}
    rows = formulas.evaluate(PROGRAM, {"flops": DOUBLES, "bytes.L1": LINES}, counts).rows
    assert ("bytes.L1" in rows) == expected


@sides((1.09, 1), (1.11, 2))
def test_a_tenth_of_a_cpu_more_is_no_thread(value, expected):
    assert formulas.threads_row(value).value == expected


@sides((0.39, 0.39), (0.41, 1))
def test_events_that_must_take_turns_are_not_flagged_with_80_per_cent_of_their_turn(value, expected):
    ways = {"bytes.DRAM": ByteWay(both={"lines": 1}, running_share=0.5)}
    assert formulas.evaluate(PROGRAM, ways, {"lines": EventCount(1, value)}).shares["bytes.DRAM"] == expected


@pytest.mark.parametrize(
    ("count", "seconds", "expected"), [(2, 2, False), (3, 3, True), (3, 11.9, True), (3, 12.1, False)]
)
def test_scaling_up_takes_three_intervals_and_a_quarter_of_the_time(count, seconds, expected):
    lines = [("a", StatLine(number=1, event="a", value=1, time=at + 1.0)) for at in range(count)]
    assert bool(intervals.scaled(lines, lambda *_: True, seconds)) == expected


def dram_origin(*passes, ways=None, controllers=None):
    """Of the whole program's DRAM bytes after these passes, each given as the keywords of `Counted`."""
    machine = SimpleNamespace(perf_version="", recipe=SimpleNamespace(name=""), pinned_cpus=())
    selection = Selection(ways={}, controllers=controllers, witness="witness", counters=1)
    recording = Recording(machine, selection, None, {"bytes.DRAM": ways} if ways else {}, once=False)
    results = [
        recording._counted([], counting.Counted(Outcome(0, 1, None, False), **each)) for each in passes
    ]
    return next((row.origin for row in results[-1].rows if row.quantity == "bytes.DRAM"), None)


@sides((19, "hardware"), (21, "estimated"), (119, "estimated"), (121, None))
def test_a_quarter_of_the_background_may_be_5_per_cent_of_the_traffic_or_for_an_estimate_30(value, expected):
    count = counting.less_background(EventCount(100 + value), 1, value, value)
    counted = {"counts": {"lines": count}, "background": {"lines": value}}
    assert dram_origin(counted, controllers=LINES) == expected


@sides((96, "hardware"), (94, None))
def test_passes_are_added_if_their_instructions_are_within_5_per_cent(value, expected):
    passes = [
        {"counts": {name: EventCount(1), "witness": EventCount(instructions)}}
        for name, instructions in (("reads", 100), ("writes", value))
    ]
    assert dram_origin(*passes, ways=ByteWay(read={"reads": 1}, write={"writes": 1})) == expected


@pytest.mark.parametrize(
    ("covered", "error", "expected"), [(0.76, 4, "hardware"), (0.74, 4, "estimated"), (0.76, 6, "estimated")]
)
def test_scaled_counts_are_exact_with_75_per_cent_of_the_time_and_5_of_error(covered, error, expected):
    counted = {"counts": {"lines": EventCount(100, error=error)}, "covered_share": covered}
    assert dram_origin(counted, ways=LINES) == expected


def sampled(count, total):
    taken = [PerfSample("lines", time_ns, WORK) for time_ns in range(count)]
    return shares.SampleShares({"lines": EventCount(total)}, {"lines": 1}, 1, taken)


@sides((24, False), (26, True))
def test_a_functions_share_takes_25_samples(value, expected):
    assert bool(sampled(value, value).function_rows({"bytes.L2": LINES})) == expected


@pytest.mark.parametrize(
    ("count", "total", "expected"),
    [(740, 1000, 1), (760, 1000, 0), (1240, 1000, 0), (1260, 1000, 1), (60, 99, 0), (60, 101, 1)],
)
def test_samples_must_come_within_25_per_cent_of_the_count(count, total, expected):
    """With under 100 expected, chance explains three standard deviations more."""
    assert len(sampled(count, total).coverage_faults()) == expected


@sides((9_900, True), (10_100, False))
def test_a_visit_takes_10_microseconds_to_be_sampled(value, expected):
    assert shares.are_too_brief([(0, value)]) == expected


@sides((0.51, "hardware"), (0.49, "estimated"), (0.03, "estimated"), (0.01, None))
def test_a_rounded_gpu_count_is_exact_to_1_per_cent_and_an_estimate_to_25(value, expected):
    """With two decimals, a figure is off by up to 0.005."""

    def spell(metric, count):
        return (
            ("Gbyte", f"{value:.2f}") if metric == "dram__bytes.sum" else (base_unit(metric), f"{count:.0f}")
        )

    reading, _ = ncu.read_pages(raw_page([launch("kernel", 1e-3)], spell).splitlines(keepends=True))
    assert next((row.origin for row in reading.rows if row.quantity == "bytes.DRAM"), None) == expected


@sides((9, True), (11, False))
def test_valgrind_gives_flops_with_up_to_1_per_cent_of_the_instructions_unread(value, expected):
    nothing = SimpleNamespace(extent=Extent.FIXED, worth={})
    totals = Totals(SimpleNamespace(sites=lambda *_: [CodeSite(WORK, nothing), CodeSite(WORK, None)]), None)
    totals.add(Listing("", [CostLine(0, Events(1000 - value)), CostLine(1, Events(value))]), [], 1, 1)
    assert any(row.quantity == "flops" for row in totals.rows()) == expected


@sides((0.019, 0), (0.021, 1))
def test_lost_samples_are_told_from_2_per_cent(value, expected):
    log, markers = Log(wall_seconds=1, lost_share=value), SimpleNamespace(regions={}, rows=list)
    assert len(timed.from_log(log, Symbols(), markers).notes) == expected


@pytest.mark.parametrize(
    ("in_markers", "ticks", "expected"), [(9, 100, 0), (11, 100, 1), (4, 10, 0), (5, 10, 1)]
)
def test_markers_are_told_from_10_per_cent_of_a_region_and_five_samples(in_markers, ticks, expected):
    region = Scope(kind="region", name="region")
    markers = SimpleNamespace(
        regions={0: SimpleNamespace(scope=region)}, rows=lambda: [Row(region, "seconds", 1, "hardware")]
    )
    log = Log(
        [Tick(0.001, {(1, 1): MARKERS if at < in_markers else WORK}, regions=(0,)) for at in range(ticks)]
    )
    assert len(regions.rows_and_notes(markers, log)[1]) == expected


@sides((0.019, 1), (0.021, 4))
def test_threads_count_if_they_work_for_2_per_cent_of_the_time(value, expected):
    assert samples.Stay(seconds_by_threads={1: 1 - value, 4: value}).threads == expected


@sides((0.019, [1]), (0.021, [1, 4]))
def test_a_kernel_gets_roofs_for_its_threads_from_2_per_cent_of_the_time(value, expected):
    rows = [
        Measurement(pass_index=0, scope=scope, quantity=quantity, value=figure, origin="estimated")
        for scope, figures in enumerate([{"seconds": 1, "threads": 1}, {"seconds": value, "threads": 4}])
        for quantity, figure in figures.items()
    ]
    assert roofs.thread_counts(rows, 8) == expected


def disturbance(*, typical=1.0, per_cycle=16, nops=1.0):
    """Of a core that is built with 16 or 32 FLOPs in a cycle. `typical` and `nops` are shares of the best."""
    fp64 = ComputeRate(name="", precision="fp64", flops_per_s=per_cycle * 1e9, roof=True, clock_hz=1e9)
    l1 = MemoryRate(name="", level="L1", bytes_per_s=1e9, median_bytes_per_s=typical * 1e9, roof=True)
    machine = Machine(name="", threads=1, compute=[fp64], memory=[l1])
    return summary.disturbance(machine, ONE_CORE, {"fp64": [16, 32]}, Figure(1, nops, 0, 1e9))


@pytest.mark.parametrize(
    ("name", "quiet", "busy"),
    [("typical", 0.91, 0.89), ("nops", 0.76, 0.74), ("per_cycle", 14.5, 14.3), ("per_cycle", 16.7, 16.9)],
)
def test_roofs_are_flagged_as_measured_on_a_busy_host(name, quiet, busy):
    assert disturbance(**{name: quiet}) is None and disturbance(**{name: busy})


@sides((1.04, []), (1.06, ["SIMD"]))
def test_a_ceiling_lacks_what_would_gain_5_per_cent(value, expected):
    scalar = ComputeRate(name="1", precision="fp64", flops_per_s=1, roof=False, width_bits=64, mix="add")
    assert summary.ranked([scalar, replace(scalar, name="2", flops_per_s=value, width_bits=128)])[
        0
    ].lacks == (expected)


@sides((0.89, None), (0.91, 1))
def test_bandwidth_saturates_at_90_per_cent_of_its_best(value, expected):
    points = [ThreadPoint(level="DRAM", threads=n, bytes_per_s=rate) for n, rate in ((1, value), (2, 1))]
    assert (
        summary.levels(Machine(name="", threads=1, by_threads=points), ONE_CORE, 1)[-1].saturation_threads
        == expected
    )


def fit(outer, *seconds_per_byte):
    points = [
        SizePoint(working_set_bytes=size * MIB, read_bytes_per_s=1 / each)
        for size, each in enumerate(seconds_per_byte, 1)
    ]
    return capacity.fit(points, MIB, 4 * MIB, {"read": 1 / outer})


@sides((1.11, False), (1.13, True))
def test_a_cache_has_a_capacity_if_it_is_12_per_cent_faster_than_the_next_level(value, expected):
    assert bool(fit(value, 1, value)) == expected


@sides((1.24, True), (1.26, False))
def test_hits_far_beyond_the_nominal_size_are_believed_only_of_a_steady_curve(value, expected):
    """A cache of 4 MiB, and a sample at 8 MiB that is a quarter faster than DRAM."""
    rates = {1: 100e9, 2: 100e9, 4: 25e9 / value, 8: 25e9, 32: 20e9}
    points = [SizePoint(working_set_bytes=size * MIB, read_bytes_per_s=rate) for size, rate in rates.items()]
    assert (max(capacity.fit(points, MIB, 4 * MIB, {"read": 20e9}).fade_bytes) > 6 * MIB) == expected


def test_memory_is_as_fast_as_the_largest_working_sets_were():
    rates = {1: 100e9, 2: 100e9, 4: 25e9, 8: 25e9, 32: 25e9}
    points = [SizePoint(working_set_bytes=size * MIB, read_bytes_per_s=rate) for size, rate in rates.items()]
    assert max(capacity.fit(points, MIB, 4 * MIB, {"read": 20e9}).fade_bytes) <= 4 * MIB


@sides((1.16, 2 * MIB), (1.17, MIB))
def test_its_effective_capacity_ends_at_10_per_cent_of_misses(value, expected):
    """Misses rise from 8% to 93% of the way to the next level's time: 0.08 + 0.1 x 0.85 = 0.165."""
    assert fit(2, 1, value, 2).effective_bytes == expected


@sides((840, {1}), (860, set()))
def test_a_core_is_slow_under_85_per_cent_of_the_fastest(value, expected):
    fake_systems.add_cpus(range(2), str, fake_systems.private(str))
    for cpu, speed in enumerate((1000, value)):
        fake_systems.write(f"{fake_systems.CPUS}/cpu{cpu}/cpu_capacity", speed)
    assert fake_systems.read(range(2)).slow_cpus == expected


@sides((1.9, 1.9), (2.1, 1))
def test_a_chase_has_left_its_level_at_twice_the_latency(value, expected):
    points = [SizePoint(working_set_bytes=MIB, latency_seconds=each) for each in (1, value)]
    assert summary._still_inside(points).latency_seconds == expected


@pytest.mark.parametrize(
    ("native", "counted", "expected"),
    [(2.4, 1, True), (2.6, 1, False), (0.04, 0.001, True), (0.06, 0.001, False)],
)
def test_a_native_run_did_other_work_at_2_5_times_a_counted_one_and_50_ms(native, counted, expected):
    builder = RunBuilder(["app"], ONE_CORE, Symbols(), RecordOptions())
    rows = [Row(PROGRAM, "seconds", native, "hardware"), Row(PROGRAM, "samples", 1, "counted")]
    builder.add("timing", PassResult(Outcome(0, native, None, False), rows))
    builder.add("trace", PassResult(Outcome(0, counted, None, False), []))
    first_run.disown_if_it_differs(builder)
    assert builder.passes[0].complete == expected


def gpu_rows(one):
    reading, _ = ncu.read_pages(raw_page([one]).splitlines(keepends=True))
    return {row.quantity: row.value for row in reading.rows}


THREADS = 256 * 4096


@pytest.mark.parametrize(
    ("singles", "halves", "expected"),
    [(2e10, 0.99e8, False), (2e10, 1.01e8, True), (1, 4 * THREADS, False), (1, 4 * THREADS + 1, True)],
)
def test_half_fmas_are_loads_of_constants_up_to_1_per_cent_or_four_for_each_thread(singles, halves, expected):
    assert (gpu_rows(launch("kernel", 1, ffma=singles, hfma=halves))["flops"] > 2 * singles) == expected


@sides((100, False), (101, True))
def test_the_tensor_pipe_did_more_than_half_fmas_past_one_instruction_for_eight(value, expected):
    rows = gpu_rows(without(launch("kernel", 1, ffma=1, hfma=800, tensor_instructions=value), "ops_path"))
    assert ("unmeasured.tensor" in rows) == expected


@sides((4, True), (6, False))
def test_flops_are_known_while_an_uncounted_pipe_is_under_5_per_cent_busy(value, expected):
    name, metrics = without(launch("kernel", 1, ffma=1), "op_hadd", "op_hmul", "op_hfma")
    metrics["sm__pipe_fp16_cycles_active.avg.pct_of_peak_sustained_active"] = value
    assert ("flops" in gpu_rows((name, metrics))) == expected
