"""Causes from the windows of real programs. The core is the usual one and there is no time, so that no test
depends on the host."""

import pytest
from pytest import approx
from support import kernels_of, need_flags, needs_x86, recorded

from profroof.collectors.timemodel import cores
from profroof.data.results.findings import Cause

pytestmark = needs_x86

SOURCE = """#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>
#define EACH(i, n) for (long i = 0; i < (n); i++)
#define APART __asm__ volatile("" : : : "memory")
enum { N = 1 << 19 };
double a[N], b[N], c[N];
int next[N];
static unsigned long state = 1;
static inline unsigned long chance(void) { return (state = state * 6364136223846793005 + 1) >> 33; }
__attribute__((noipa)) void kernel(long n) {
BODY
}
__attribute__((noipa)) void prepare(void) {
    EACH(i, N) b[i] = c[i] = 1, next[i] = i;
    for (long i = N - 1; i > 0; i--) {
        long j = chance() % i, kept = next[i];
        next[i] = next[j], next[j] = kept;
    }
}
int main(void) {
    prepare();
    EACH(call, CALLS) kernel(SIZE);
}
"""
N, SMALL = 1 << 19, 1000
SCALAR = "-O2 -fno-tree-vectorize"
SUM = "double s = 0; EACH(i, n) s += b[i]; a[0] = s;"
BRANCH = "EACH(i, n) if (next[i] & 1) { a[i % 64] = 1; APART; }"
PAGES = """static char *p;
if (!p) p = aligned_alloc(1 << 21, 1 << 26), ADVISE;
EACH(i, n) p[chance() % 16384 * 4096] += 1;"""


@pytest.fixture
def traced(build, monkeypatch):
    usual = cores.of_cpu("", 0, 0)
    monkeypatch.setattr(cores, "of_this_cpu", lambda: usual)

    def traced(body, size, calls, flags=SCALAR):
        source = SOURCE.replace("BODY", body).replace("SIZE", str(size)).replace("CALLS", str(calls))
        run = recorded(build(source, f"-g {flags} -lm"))
        (index,) = (
            at for at, each in enumerate(run.scopes) if (each.kind, each.name) == ("function", "kernel")
        )
        kernel = kernels_of(run)["kernel"]
        kernel.figures = {row.quantity: row.value for row in run.measurements if row.scope == index}
        kernel.causes = [each.code for each in kernel.findings if isinstance(each, Cause)]
        return kernel

    return traced


PLANTED = {
    "chase": ("latency-bound", "int at = 0; EACH(i, n) at = next[at]; a[0] = at;", N, 4),
    "gather": ("latency-bound", "EACH(i, n) a[i] = b[next[i]];", N, 4),
    "columns": ("strided-access", "EACH(i, n) EACH(j, n) a[j * n + i] += 1;", 700, 4),
    "one field": ("strided-access", "EACH(i, n) a[8 * i] += 1;", N // 8, 32),
    "one set": ("cache-conflicts", "EACH(i, n) a[i % 16 * 512] += 1;", SMALL, 2000),
    "sweep for each": (
        "low-reuse",
        "EACH(k, 8) { double x = c[k];\nEACH(i, n) a[i] += x * b[i]; }",
        N,
        1,
        "-O1",
    ),
    "scalar": ("not-vectorized", "EACH(i, n) a[i] = b[i] + c[i];", SMALL, 2000),
    "condition": ("not-vectorized", "EACH(i, n) if (b[i] > 0) a[i] += b[i] * c[i];", SMALL, 2000),
    "sum": ("dependency-chain", SUM, SMALL, 2000),
    "unoptimised": ("not-optimized", SUM, SMALL, 2000, "-O0"),
    "divide": ("division-bound", "EACH(i, n) a[i] = b[i] / c[i];", SMALL, 2000),
    "one divisor": ("division-bound", "double x = c[0]; EACH(i, n) a[i] = b[i] / x;", SMALL, 2000),
    "histogram": ("dependency-chain", "EACH(i, n) a[next[i] >> 30] += 1;", SMALL, 2000),
    "branch": ("branch-misses", BRANCH, N, 4),
}


@pytest.mark.parametrize("name", PLANTED)
def test_the_planted_cause_comes_first(traced, name):
    code, *case = PLANTED[name]
    kernel = traced(*case)
    assert kernel.causes[:1] == [code], kernel.figures


def test_a_sum_takes_four_cycles_an_element(traced):
    assert traced(SUM, SMALL, 2000).estimated_seconds == approx(4 * SMALL * 2000 / 3e9, rel=0.1)


def test_a_random_branch_is_missed_half_of_the_time_and_a_short_pattern_is_learnt(traced):
    random, learnt = traced(BRANCH, N, 4), traced(BRANCH, 64, 4 * N // 64)
    assert random.figures["seen.mispredictions"] == approx(2 * N, rel=0.1)
    assert learnt.figures.get("seen.mispredictions", 0) < 0.02 * 4 * N


def test_a_select_is_not_advised_where_one_way_has_much_more_to_do(traced):
    """As the ray tracer's test of a sphere, which only a hit follows with a root."""
    rare = "EACH(i, n) if (next[i] % 8 == 0) { a[i % 64] = 1 / sqrt(b[i % 64] / c[i % 64]) / a[64]; APART; }"
    kernel = traced(rare, N, 4, SCALAR + " -fno-math-errno")
    assert kernel.figures["seen.mispredictions"] > N / 4
    assert not any("by a select" in each.remedy for each in kernel.findings)


def test_a_select_makes_a_binary_search_wait_for_each_load(traced):
    """With a branch, the core runs ahead and is right half of the time. With a select it never does."""
    search = """EACH(i, n) {
    long low = 0, key = chance() % N;
    for (long half = N / 2; half; half /= 2) if (b[low + half] * (low + half) <= key) { low += half; APART; }
    a[0] = low; }"""
    kernel = traced(search, 20_000, 4)
    left = kernel.estimated_seconds - kernel.figures.get("saved_seconds.branchless", 0)
    load, multiply, compare = 7, 4, 3
    assert left * 3e9 > 4 * 20_000 * 19 * (load + multiply + compare)


def test_a_nest_on_one_line_of_the_source_still_has_short_loops(traced):
    kernel = traced("EACH(r, 300) EACH(i, n) a[r * 4 + i] = b[i] + 1;", 3, 2000)
    assert kernel.figures["seen.iterations"] / kernel.figures["seen.runs"] == approx(3, rel=0.05)


def test_two_copies_of_one_loop_are_not_taken_for_the_ways_of_a_branch(traced):
    loop = "EACH(i, n) a[i] = b[i] + c[i];"
    kernel = traced(f"{loop} APART; {loop}", 200, 5000)
    assert "loop_trait.known" in kernel.figures and kernel.causes == ["not-vectorized"]
    assert "loop_trait.conditional_store" not in kernel.figures


def test_a_recurrence_that_goes_on_from_row_to_row_is_known_as_one(traced):
    def figures(start):
        rows = f"""double x = 1;
EACH(r, 20) {{ {start}
    EACH(i, n) a[r * n + i] = x = x * b[i] + 1; }}"""
        return traced(rows, 50, 2000).figures

    assert "loop_trait.unbroken" in figures("") and "loop_trait.unbroken" not in figures("x = c[r];")


@pytest.mark.parametrize("kind", ["long", "int"])
def test_gcc_needs_integers_of_32_bits_to_convert_them_in_vectors(traced, kind):
    kernel = traced(f"for ({kind} i = 0; i < ({kind})n; i++) a[i] = b[i] * i;", SMALL, 2000)
    (found,) = (each for each in kernel.findings if each.code == "not-vectorized")
    assert ("32 bits" in found.remedy) == (kind == "long")


def test_a_root_is_known_to_be_compared(traced):
    flags = f"{SCALAR} -fno-math-errno"
    compared = traced("EACH(i, n) if (__builtin_sqrt(b[i]) > c[i]) a[i] = 1;", SMALL, 2000, flags)
    stored = traced("EACH(i, n) a[i] = __builtin_sqrt(b[i]);", SMALL, 2000, flags)
    assert compared.figures["seen.compared_roots"] == approx(SMALL * 2000, rel=0.01)
    assert "seen.compared_roots" not in stored.figures


def test_a_call_and_its_return_take_two_cycles_each_and_a_jump_one(traced):
    calls = 'EACH(i, n) __asm__ volatile("call 1f; jmp 2f; 1: ret; 2:");'
    kernel = traced(calls, SMALL, 2000, SCALAR + " -mno-red-zone")
    assert kernel.estimated_seconds == approx((2 + 2 + 1 + 1) * SMALL * 2000 / 3e9, rel=0.1)


def test_pages_beyond_the_tlb_are_walked_unless_the_program_asked_for_huge_ones(traced):
    """It holds 2,048 of the 16,384."""
    small, huge = (
        traced(PAGES.replace("ADVISE", each), N, 2) for each in ("0", "madvise(p, 1 << 26, MADV_HUGEPAGE)")
    )
    assert small.figures["seen.page_walks"] == approx(2 * N * 7 / 8, rel=0.05)
    assert "seen.page_walks" not in huge.figures


def test_the_chains_of_a_sparse_products_short_rows_overlap(traced):
    rows = "EACH(r, 100) { double s = 0; EACH(j, n) s += b[r * n + j] * c[next[j] % 64]; a[r] = s; }"
    assert "dependency-chain" not in traced(rows, 12, 2000).causes


@pytest.mark.parametrize(
    "body",
    [
        "EACH(i, n) a[i + 1] = a[i] * b[i] + 1;",
        "EACH(i, n) a[next[i] % 512] = b[i] + 1;",
        "EACH(i, n) a[i] = cbrt(b[i]);",
        "EACH(i, n) a[i] = b[i] + c[i]; APART; EACH(i, n) a[i + 1] = a[i] * b[i];",
        "b[n - 1] = -1; EACH(i, 2 * n) { a[i] = b[i] + c[i]; if (b[i] < 0) break; }",
        "EACH(r, 300) { EACH(i, n / 333) a[i] = b[i] + c[r]; APART; }",
        "EACH(i, n) if (next[i] & 4) { a[3 * i] += b[i]; a[3 * i + 1] += c[i]; a[3 * i + 2] += 1; }",
        "long j = 0; EACH(i, n) if (b[i] > 0) a[j++] = b[i] + c[i];",
        "EACH(i, n) if (b[i] > 0) for (long k = i; k < n; k += 300) next[k] = 0;",
        "double x = b[n], y = c[n]; a[0] = x * x + y * y - x * y * (x + 2) * (y + 3);",
    ],
    ids=[
        "recurrence",
        "scatter",
        "call",
        "two on a line",
        "break",
        "three trips",
        "fields",
        "packing",
        "sieve",
        "no loop",
    ],
)
def test_vectors_are_not_advised_where_they_cannot_pay(traced, body):
    kernel = traced(body, SMALL, 2000 if "EACH" in body else 500_000)
    assert kernel.estimated_seconds and "not-vectorized" not in kernel.causes


def test_a_vectorised_loop_with_no_branch_has_no_cause(traced):
    need_flags("avx2", "fma")
    kernel = traced("EACH(i, n) a[i] = (b[i] * c[i] + 2) * b[i] + 1;", SMALL, 8000, "-O3 -mavx2 -mfma")
    assert kernel.estimated_seconds and kernel.causes == []


THREADS = """#include <pthread.h>
_Alignas(64) volatile long counts[32];
__attribute__((noipa)) void *kernel(void *own) {
    for (long i = 0; i < 1000000; i++) UPDATE;
    return 0;
}
int main(void) {
    pthread_t other;
    pthread_create(&other, 0, kernel, (void *)GAP);
    kernel(0);
    pthread_join(other, 0);
}
"""


@pytest.mark.parametrize(
    ("update", "gap", "seen"),
    [
        ("counts[(long)own]++", 1, {"falsely_shared"}),
        ("counts[(long)own]++", 8, set()),
        ("__atomic_fetch_add(counts, 1, __ATOMIC_RELAXED)", 1, {"truly_shared"}),
    ],
)
def test_the_lines_that_threads_share_are_seen(build, update, gap, seen):
    run = recorded(build(THREADS.replace("UPDATE", update).replace("GAP", str(gap)), "-O2 -pthread"))
    assert {row.quantity[5:] for row in run.measurements if row.quantity.endswith("ly_shared")} == seen
