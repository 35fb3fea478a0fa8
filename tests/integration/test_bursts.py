"""One run gives exact counts, traffic from its bursts, and time from between them."""

from types import SimpleNamespace

import numpy as np
import pytest
from support import EXAMPLES, KIB, MIB, ROOT, Tracing, caches, needs_x86, trace

from profroof.collectors.trace import bursts, extents, footprints, times
from profroof.collectors.trace.layout import EXTENDED_WORDS, STRATUM, WORDS

CACHES = caches((32 * KIB, 8), (512 * KIB, 8), (4 * MIB, 16))
LEVELS = ("bytes.L2", "bytes.L3", "bytes.DRAM")
PHASES = r"""#include <profroof.h>
#include <unistd.h>
#define NAMED __attribute__((noinline, aligned(64))) void
#define CHAIN(n) double x = a[0]; for (long i = 0; i < n; i++) x = x * 0.5 + 1; a[1] = x
double a[2 << 20];
NAMED chain(long n) { CHAIN(n); }
NAMED thrice(long n) { CHAIN(3 * n); }
NAMED small(void) { for (long i = 0; i < 16 << 10; i++) a[i] += 1; }
NAMED large(void) { for (long i = 0; i < 2 << 20; i++) a[i] += 1; }
int main(void) {
    for (int i = 0; i < 100; i++) large();
    for (int i = 0; i < 100 << 7; i++) small();
    for (int i = 0; i < 50; i++) {
        chain(1000000);
        profroof_begin("work");
        thrice(1000000);
        profroof_end("work");
    }
    profroof_begin("sleep");
    usleep(300000);
    profroof_end("sleep");
}"""
COUNTS = "int main(void) { for (volatile long i = 0; i < 1000000000; i++); }"


def in_bursts(*command, **options):
    traced = trace(*command, geometry=CACHES, tracing=Tracing.BURSTS, **options).assert_clean()
    assert traced.result.settings["bursts"] > 2
    return traced


def whole(traced, name, quantity):
    (row,) = (
        row
        for row in traced.result.rows
        if (row.scope.name, row.quantity, row.thread, row.callee) == (name, quantity, None, None)
    )
    return row


@needs_x86
def test_each_phase_has_its_counts_its_traffic_and_its_time(build):
    traced = in_bursts(build(PHASES, f"-O1 -I{ROOT}/kernels_c/include"))
    elements = 100 << 21
    assert [traced[name]["flops"] for name in ("large", "small", "chain", "thrice", "work")] == [
        *(elements, elements, 100e6, 300e6, 300e6)
    ]
    assert traced["large"]["bytes.L1"] == 16 * elements + 16 * 100  # With a constant and a return.
    for name, shares in (("large", [1, 1, 1]), ("small", [1, 0, 0])):
        assert [traced[name][each] / (16 * elements) for each in LEVELS] == pytest.approx(shares, abs=0.05)
    assert whole(traced, "large", "footprint_bytes").value == pytest.approx(16 * MIB, rel=0.25)
    once, thrice, marked, slept = (
        whole(traced, name, "seconds").value for name in ("chain", "thrice", "work", "sleep")
    )
    assert 2 < thrice / once < 4.5 and marked == pytest.approx(thrice, rel=0.25) and 0.29 < slept < 1


@needs_x86
@pytest.mark.parametrize("flags", ["-O0", "-O3 -march=native", "-O3 -fopenmp"])
def test_a_triad_keeps_its_exact_counts_through_every_switch(build, flags):
    n, repeats = 2_000_003, 100
    traced = in_bursts(build(EXAMPLES / "triad.c", flags), n, repeats)
    assert traced["triad"]["flops"] == 2 * n * repeats
    assert [traced["triad"][each] / (32 * n * repeats) for each in LEVELS] == pytest.approx([1] * 3, abs=0.05)
    if flags != "-O0":  # Threads that spin add nothing.
        assert traced.program["bytes.L1"] == pytest.approx(24 * n * (repeats + 1), rel=0.02)


@needs_x86
def test_the_samplers_own_page_faults_are_not_the_programs(build):
    """Its first 1,024 samples and each window fill pages that are new. This loop touches none."""
    traced = trace(build(COUNTS, "-O1"), geometry=CACHES, tracing=Tracing.BURSTS)
    assert traced["main"].get("page_faults", 0) < 200 + min(traced["main"]["samples"], 1024) / 2


@needs_x86
def test_code_too_large_to_stay_in_the_caches_has_that_in_its_error(build):
    """Over 3,900 of its 6,000 blocks are not among the busiest 2,048."""
    blocks = '__asm__ volatile(".rept 6000; test %%eax, %%eax; jo .+2; .endr" : : : "cc");'
    source = f"int main(void) {{ for (int i = 0; i < 20000; i++) {blocks} }}"
    traced = trace(build(source, "-O1"), geometry=CACHES, tracing=Tracing.BURSTS)
    seconds = whole(traced, "main", "seconds")
    assert seconds.error >= min(3900 * 20000 * 25e-9, seconds.value)


@needs_x86
def test_tiny_calls_have_what_counting_adds_in_their_error(build):
    source = """__attribute__((noinline)) long next(long x) { __asm__ volatile(""); return x + 1; }
    __attribute__((noinline)) void calls(void) { for (long i = 0; i < 100000000;) i = next(i); }
    __attribute__((noinline)) double chain(double x) {
        for (long i = 0; i < 100000000; i++) x = x * x + 0.1;
        return x;
    }
    int main(int argc, char **argv) { return calls(), chain(argc / 8.0) > 1; }"""
    traced = in_bursts(build(source, "-O1"))
    added, time = (whole(traced, "calls", each) for each in ("counting_seconds", "seconds"))
    assert time.error >= added.value > 0.05 * time.value
    assert whole(traced, "chain", "counting_seconds").value < 0.01 * whole(traced, "chain", "seconds").value


def extended(strata, quiet, **words):
    """For one block with 100 traced accesses in each stratum. A stratum is its gap, and its lines from L2."""
    running, table = np.cumsum([[gap, 100, lines] for gap, lines in strata], 0), []
    for number, (gaps, traced, lines) in enumerate(running):
        own = {"switches": number, "quiet_weight": gaps, "traced_weight": traced, "fills0": lines}
        table.append([own.get(name, 0) for name in (*STRATUM, "thread")])
    own |= {"quiet_weight": quiet, **words}
    rows = np.array([[own.get(name, 0) for name in WORDS]])
    result = bursts.extended(rows, np.zeros(1, int), np.array(table), 2, 64)
    return dict(zip(EXTENDED_WORDS, result[0].tolist(), strict=True))


def test_a_first_burst_with_cold_caches_stands_for_itself_alone():
    found = extended([(0, 100), (300, 10), (300, 10), (300, 10), (300, 10)], 1200)
    assert found["fills0"] == pytest.approx(100 + 4 * 40, rel=0.03) and found["unseen0"] <= 2


def test_bursts_that_differ_give_two_standard_errors_of_their_mean():
    found = extended([(300, lines) for lines in (10, 30) * 8], 16 * 300)
    assert found["fills0"] == 16 * 4 * 20
    assert found["unseen0"] == pytest.approx(2 * 4800 * np.std([0.1, 0.3] * 8, ddof=1) / 4, rel=0.05)


def test_one_burst_that_half_missed_the_last_cache_leaves_the_gap_in_doubt():
    own = {"quiet_weight": 300, "traced_weight": 100, "fills1": 100, "fills2": 50, "demand": 100}
    words, strata = (
        np.array([[own.get(name, 0) for name in names]]) for names in (WORDS, (*STRATUM, "thread"))
    )
    found = dict(zip(EXTENDED_WORDS, bursts.extended(words, np.zeros(1, int), strata, 2, 64)[0], strict=True))
    assert found["fills2"] == 200 and found["unseen2"] >= 150


def test_misses_of_a_cold_last_cache_count_only_where_no_warm_use_tells():
    cold = {"cold_demand": 1000, "cold_fills": 1000, "fills2": 1000}
    told, untold = (extended([(0, 0)], 0, demand=demand, **cold) for demand in (2000, 1000))
    assert told["fills2"] < 25 and untold["fills2"] == untold["unseen2"] == 1000


@pytest.mark.parametrize(
    ("seen", "odd", "even", "fetched", "lines"),
    [
        (1000, 1000, 1000, 90_000, 1000),
        (1000, 500, 500, 4000, 4000),
        (1000, 1000, 0, 4000, 4000),
        (1000, 1000, 0, 90_000, 1000),
    ],
    ids=["used all along", "streamed once", "streamed in one burst", "swept in one burst"],
)
def test_a_footprint_allows_for_what_only_the_gaps_met(seen, odd, even, fetched, lines):
    assert footprints._with_unseen(seen, odd, even, fetched, 0.25) == pytest.approx(lines, rel=0.02)


SWEEPS = """#include <stdlib.h>
enum { N = 8 << 20 };
__attribute__((noipa)) void sweep(double *to, const double *from) {
    for (long i = 0; i < N; i++) to[i] = from[i] + 1;
}
int main(void) {
    double *first = calloc(N, 8), *second = calloc(N, 8);
    for (int i = 0; i < 12; i++) sweep(first, second), sweep(second, first);
}"""


@needs_x86
def test_the_ticks_tell_the_footprint_of_a_sweep_that_no_burst_sees_whole(build):
    traced = trace(build(SWEEPS, "-O1"), geometry=CACHES, tracing=Tracing.BURSTS).assert_clean()
    assert traced["sweep"]["footprint_bytes"] == pytest.approx(2 * 64 * MIB, rel=0.15)


@needs_x86
@pytest.mark.parametrize(
    ("codes", "spans"),
    [
        (
            ["f20f5804c7", "4883c001"],
            [(1000 - 80, 1000 + 800 + 80 + 8)],
        ),  # addsd xmm0, [rdi+8*rax]; add rax, 1
        (["488b0424", "4883c001"], []),  # mov rax, [rsp]; add rax, 1
        (["8b0487"], None),  # mov eax, [rdi+4*rax]
        (["c4e2f5921cc7"], None),  # vgatherdpd ymm3, [rdi+8*xmm0], ymm1
    ],
    ids=["sweep", "stack", "replaced index", "gather"],
)
def test_an_access_ranges_one_gap_beyond_its_outermost_ticks(codes, spans):
    registers = np.zeros((11, 16), np.int64)
    registers[:, 0], registers[:, 7] = np.arange(0, 101, 10), 1000
    assert extents._spans([bytes.fromhex(each) for each in codes], registers) == spans


def test_extents_that_overlap_count_once():
    assert extents.covered_bytes([[(0, 10), (30, 40)], [(5, 20), (6, 7)]]) == 30


def test_a_sample_of_code_that_hardly_ran_is_not_scaled_up():
    """Each block has ten instructions, and ran a twentieth of its executions at full speed."""
    quiet = np.array([1, 10**8])
    columns = {"executions": 20 * quiet, "quiet_executions": quiet}
    accounts = SimpleNamespace(lengths=np.array([10, 10]))
    ran = SimpleNamespace(
        column=columns.get, accounts=accounts, numbers=np.arange(2), functions=np.arange(2), scopes="ab"
    )
    scales = times.scales(ran)
    assert scales.of(0) < 0.1 and scales.of(1) == pytest.approx(20, rel=1e-4)
