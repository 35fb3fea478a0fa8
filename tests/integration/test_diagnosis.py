"""Causes with no trace. Real programs are counted and then given a time, so no test depends on the host."""

from dataclasses import replace

import pytest
from support import KIB, MIB, Tracing, kernels_of, need_flags, needs_x86, recorded

from profroof.data.machine import ComputeRate, Level, Machine, MemoryRate
from profroof.data.results.findings import Cause
from profroof.data.run import Measurement, Pass, Scope

pytestmark = needs_x86

CLOCK_HZ = 1e9
BYTES_PER_CYCLE = {"L2": 32, "L3": 16, "DRAM": 4}
# Instructions in a cycle, and the FLOPs of each lane.
MIXES = {
    "add_mul": (2, 1),
    "add": (2, 1),
    "mul": (2, 1),
    "fma": (2, 2),
    "add_chain": (1 / 4, 1),
    "fma_chain": (1 / 4, 2),
}
MIXES |= {"div": (1 / 10, 1), "sqrt": (1 / 10, 1)}
WIDTHS = (64, 128, 256)


def machine(threads=1):
    """Each core does two loads or two operations in a cycle of 1 ns."""
    compute = [
        ComputeRate(
            name=f"FP64 {width}-bit {mix}",
            precision="fp64",
            flops_per_s=threads * CLOCK_HZ * rate * flops * width / 64,
            roof=(width, mix) == (256, "fma"),
            width_bits=width,
            mix=mix,
            clock_hz=CLOCK_HZ,
        )
        for width in WIDTHS
        for mix, (rate, flops) in MIXES.items()
    ]
    memory = [
        MemoryRate(
            name=f"{level} {width}-bit read",
            level=level,
            bytes_per_s=threads * CLOCK_HZ * min(width / 4, BYTES_PER_CYCLE.get(level, 64)),
            roof=width == 256,
            width_bits=width,
            pattern="read",
            write_share=0,
        )
        for width in WIDTHS
        for level in ("L1", *BYTES_PER_CYCLE)
    ]
    levels = [
        Level(level="L2", capacity_bytes=threads * 256 * KIB),
        Level(level="L3", capacity_bytes=2 * MIB),
    ]
    return Machine(name="Scripted", threads=threads, compute=compute, memory=memory, levels=levels)


SOURCE = """enum { N = 1 << 19 };
double a[N], b[N], c[N];
int next[N];
__attribute__((noinline)) void kernel(long n) {
BODY
}
int main(int count, char **words) {
    for (long i = 0; i < N; i++) b[i] = c[i] = 1, next[i] = (i * 1664525 + 1013904223) % N;
    for (int call = 0; call < CALLS; call++) { kernel(SIZE * count); __asm__ volatile("" : : : "memory"); }
}
"""


def counted(program):
    run = recorded(program, tracing=Tracing.EXACT)
    return replace(run, measurements=[row for row in run.measurements if row.origin != "modelled"])


def with_region(run, function, seconds):
    """It has the function's counts, and lasts twice as long."""
    region = len(run.scopes)
    rows = [
        replace(row, scope=region) for row in run.measurements if (row.scope, row.pass_index) == (function, 0)
    ]
    timed = Measurement(pass_index=1, scope=region, quantity="seconds", value=2 * seconds, origin="hardware")
    rows += [
        timed,
        *(replace(timed, quantity="inner_samples", value=500, callee=each) for each in (function, 0)),
    ]
    return replace(
        run, scopes=[*run.scopes, Scope(kind="region", name="region")], measurements=run.measurements + rows
    )


@pytest.fixture
def diagnosed(build):
    def diagnosed(body, size, calls, cycles, flags="-O2 -fno-tree-vectorize", in_region=False, **timed):
        """`cycles` is the time of each call. Loops share it as they do the instructions."""
        source = SOURCE.replace("BODY", body).replace("SIZE", str(size)).replace("CALLS", str(calls))
        run = counted(build(source, f"-g {flags}"))
        rows = {row.scope: row.value for row in run.measurements if row.quantity == "instructions"}
        (function,) = (index for index, scope in enumerate(run.scopes) if scope.name == "kernel")
        seconds = calls * cycles / CLOCK_HZ
        shares = {
            each: rows[each] / rows[function] for each in rows if function in (each, run.scopes[each].parent)
        }
        figures = [(0, "seconds", 2 * seconds, None), (0, "samples", 1000, None)]
        figures.append((0, "queued_seconds", 2 * seconds * timed.pop("queued_share", 0), None))
        for scope, share in shares.items():
            own = {"seconds": share * seconds, "samples": 500 * share, "threads": 1} | timed
            by_thread = own.pop("by_thread", ())
            figures += [(scope, quantity, value, None) for quantity, value in own.items()]
            figures += [(scope, "seconds", part * seconds, thread) for thread, part in enumerate(by_thread)]
        added = [
            Measurement(
                pass_index=1, scope=scope, quantity=quantity, value=value, origin="estimated", thread=thread
            )
            for scope, quantity, value, thread in figures
        ]
        run = replace(
            run,
            passes=[*run.passes, Pass(collector="timing", complete=True, exit_status=0)],
            measurements=run.measurements + added,
            machines=[machine(), machine(2)],
            provenance=replace(run.provenance, available_cpus=2),
        )
        if in_region:
            run = with_region(run, function, seconds)
        return kernels_of(run, by="region" if in_region else None)["region" if in_region else "kernel"]

    return diagnosed


def causes(kernel):
    return [finding.code for finding in kernel.findings if isinstance(finding, Cause)]


N, SMALL, SIDE = 1 << 19, 1000, 704
EACH = "for (long i = 0; i < n; i++) "
NEST = "for (long i = 0; i < n; i++)\nfor (long j = 0; j < n; j++)\n"
SWEEPS = f"for (int k = 0; k < next[1] % 2 + 8; k++) {{ double x = c[k];\n{EACH} a[i] += x * b[i]; }}"
SUM = f"double s = 0; {EACH} s += b[i]; a[0] = s;"
VECTORS = "-O3 -mavx2 -mfma"
# A body, its size and calls, the cycles of a call, and flags.
PLANTED = {
    "chase": ("latency-bound", f"int at = 0; {EACH} at = next[at]; a[0] = at;", N, 1, 100 * N),
    "gather": ("latency-bound", f"{EACH} a[i] = b[next[i]];", N, 1, 30 * N),
    "columns": ("strided-access", f"{NEST} a[j * n + i] += 1;", SIDE, 2, 12 * SIDE**2),
    "one field": ("strided-access", f"{EACH} a[8 * i] += 1;", N // 8, 4, 32 * N // 8),
    "sweep for each": ("low-reuse", SWEEPS, N, 1, 50 * N, "-O1"),
    "two passes": ("low-reuse", f"{EACH} c[i] = 2 * b[i];\n{EACH} a[i] = c[i] + 1;", N, 2, 12 * N),
    "scalar": ("not-vectorized", f"{EACH} a[i] = b[i] + c[i];", SMALL, 100, 1.5 * SMALL),
    "sum": ("dependency-chain", SUM, SMALL, 100, 4 * SMALL),
    "sum in memory": ("dependency-chain", SUM, SMALL, 100, 9 * SMALL, "-O0"),
    "divide": ("division-bound", f"{EACH} a[i] = b[i] / c[i];", SMALL, 100, 10 * SMALL),
}


@pytest.mark.parametrize("name", PLANTED)
def test_the_planted_cause_comes_first(diagnosed, name):
    code, *case = PLANTED[name]
    kernel = diagnosed(*case)
    assert causes(kernel)[0] == code
    gain = kernel.findings[0].gain
    assert (gain is None) == (name in ("scalar", "sweep for each"))
    assert not gain or (1.3 <= gain.expected <= gain.at_most and 1 < gain.program_at_most < 2)
    assert kernel.findings[0].source_file.endswith("program.c") and kernel.findings[0].source_line in (
        5,
        6,
        7,
    )


def test_a_chains_gain_is_its_latency_over_the_next_limit(diagnosed):
    """An add takes 4 cycles and a scalar load half of one; at the roofs, 8 bytes take an eighth."""
    kernel = diagnosed(*PLANTED["sum"][1:])
    gain = kernel.findings[0].gain
    assert (gain.expected, gain.at_most) == pytest.approx((8, 32), rel=0.05)
    assert gain.program_at_most == pytest.approx(2 / (1 + 1 / 32), rel=0.01)
    assert (gain.low, kernel.estimated_seconds, kernel.time_parts) == (1, None, None)


def test_queueing_for_a_cpu_changes_neither_the_cause_nor_its_gain(diagnosed):
    kernel = diagnosed(SUM, SMALL, 100, 5 * 4 * SMALL, queued_share=0.8)
    assert causes(kernel) == ["dependency-chain"]
    assert kernel.findings[0].gain.expected == pytest.approx(8, rel=0.05)


def test_a_region_has_the_causes_of_what_ran_in_it(diagnosed):
    """Half of it is the chain, of which an eighth would be left."""
    region = diagnosed(SUM, SMALL, 5000, 4 * SMALL, in_region=True)
    assert causes(region) == ["dependency-chain"]
    assert region.findings[0].gain.expected == pytest.approx(2 / (1 + 1 / 8), rel=0.02)


def test_a_stride_tells_the_share_of_each_line_that_is_used(diagnosed):
    assert diagnosed(*PLANTED["one field"][1:]).findings[0].evidence["line_share"] == 1 / 8


def test_the_most_gain_allows_for_packed_data_staying_in_a_cache(diagnosed):
    """Packed, the field is 512 KiB and fits L3, which moves an element's 16 B in a cycle."""
    assert diagnosed(*PLANTED["one field"][1:]).findings[0].gain.at_most == pytest.approx(32, rel=0.15)


def test_columns_waste_only_the_level_that_cannot_keep_their_lines(diagnosed):
    """A column's lines crowd a few sets of L2, and fit L3. In any order DRAM carries 16 B an element."""
    finding = diagnosed(*PLANTED["columns"][1:]).findings[0]
    assert "from L3" in finding.message
    assert finding.gain.at_most == pytest.approx(12 / 4, rel=0.15)


def test_multiplies_and_adds_that_could_be_fused(diagnosed):
    body = f"{EACH} {{ double x = b[i]; a[i] = (((x * x + 1) * x + 2) * x + 3) * x + 4; }}"
    need_flags("avx2", "fma")
    assert causes(diagnosed(body, SMALL, 400, SMALL, f"{VECTORS} -ffp-contract=off")) == ["no-fma"]
    assert causes(diagnosed(body, SMALL, 400, SMALL / 2, f"{VECTORS} -ffp-contract=fast")) == []


TRIAD = f"{EACH} a[i] = b[i] + 3 * c[i];"


@pytest.mark.parametrize(
    "body", [TRIAD, f'for (int r = 0; r < 3; r++) {{\n{TRIAD} __asm__ volatile("" : : : "memory"); }}']
)
def test_a_sweep_through_dram_is_healthy_though_it_is_scalar_and_repeated(diagnosed, body):
    """32 B at 4 B in a cycle."""
    kernel = diagnosed(body, N, 2, 8 * N * (1 if body == TRIAD else 3))
    assert causes(kernel) == []
    assert kernel.footprint_bytes == pytest.approx(24 * N, rel=0.1)
    assert (kernel.verdict, kernel.saturates) == ("healthy", "DRAM bandwidth")


def test_loops_that_take_turns_row_by_row_need_no_fusing(diagnosed):
    """The second finds the row of `c` in L1. DRAM carries 40 B an element."""
    rows = "for (long j = 0; j < n; j += 512) {\nROW c[i] = 2 * b[i];\nROW a[i] = c[i] + b[i]; }"
    body = rows.replace("ROW", "for (long i = j; i < j + 512; i++)")
    assert causes(diagnosed(body, N, 2, 10 * N)) == []


def test_a_gap_with_no_evidence_stays_unexplained(diagnosed):
    assert causes(diagnosed(TRIAD, N, 2, 80 * N)) == ["unexplained-gap"]


def test_page_faults_and_uneven_threads_come_from_the_timing(diagnosed):
    seconds = 2 * 32 * N / CLOCK_HZ
    first, again = (
        diagnosed(TRIAD, N, 2, 32 * N, page_faults=each, page_fault_seconds=0.75 * seconds)
        for each in (3000, 30_000)
    )
    assert causes(first) == causes(again) == ["page-faults"] and first.findings[0].gain is None
    assert again.findings[0].gain.expected == pytest.approx(1 / (1 - 0.75), rel=0.01)
    uneven = diagnosed(TRIAD, N, 2, 6 * N, threads=2, by_thread=(1, 1 / 3))
    assert causes(uneven) == ["load-imbalance"]
    assert (uneven.findings[0].gain.expected, uneven.findings[0].gain.at_most) == pytest.approx((1.5, 2))
    assert causes(diagnosed(TRIAD, N, 2, 4 * N, threads=2, by_thread=(1, 0.9))) == []


@pytest.mark.parametrize("name", PLANTED)
def test_the_planted_cause_is_found_with_no_time(build, name):
    code, body, size, calls, _, *flags = PLANTED[name]
    source = SOURCE.replace("BODY", body).replace("SIZE", str(size)).replace("CALLS", str(calls))
    run = counted(build(source, f"-g {flags[0] if flags else '-O2 -fno-tree-vectorize'}"))
    kernel = kernels_of(replace(run, machines=[machine()]))["kernel"]
    assert (kernel.seconds, kernel.findings[0].code, kernel.findings[0].gain) == (None, code, None)
