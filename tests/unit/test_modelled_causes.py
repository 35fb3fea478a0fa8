"""The parts of the time, the verdict and each cause that rests on the time model: on both sides of each
threshold."""

from dataclasses import replace

import pytest
from pytest import approx
from support import runs
from support.evidence import FROM, UP_TO, once, sides
from support.modelled import LIBM, kernel, library, run_of

from profroof.analysis.findings.breakdown import Breakdown, added
from profroof.analysis.findings.cpu import dependency_chain, not_vectorized
from profroof.analysis.findings.modelled import ranged
from profroof.analysis.findings.rule import Saving, Slowdown
from profroof.data.results.findings import Cause


def assessed(*functions, name="f", **options):
    return runs.kernels(run_of(*functions, **options))[name]


def causes(*functions, **options):
    return [each for each in assessed(*functions, **options).findings if isinstance(each, Cause)]


def codes(*functions, **options):
    return [each.code for each in causes(*functions, **options)]


def first(*functions, **options):
    return causes(*functions, **options)[0]


def branchy(gain=2.0, missed=1e7, seconds=1.0, **seen):
    seen = {"branches": 1e8, "mispredictions": missed} | seen
    return kernel(seconds=seconds, parts={"branches": 0.6}, gains={"branchless": gain}, seen=seen)


def vectorisable(traits="", gain=4, **more):
    return kernel(gains={"vectors": gain, "interleaved_vectors": gain / 2}, traits=traits, **more)


def test_the_parts_add_up_with_the_rest_unexplained_on_either_side():
    slow, fast = (assessed(kernel(seconds=each, parts={"DRAM": 0.7})) for each in (1.2, 0.9))
    assert slow.time_parts == approx({"core": 0.3, "DRAM": 0.7, "unexplained": 0.2})
    assert (fast.time_parts["unexplained"], fast.estimated_seconds) == approx((-0.1, 1))
    assert (slow.verdict, slow.saturates, slow.estimate_error) == (
        "healthy",
        "DRAM bandwidth",
        approx(-1 / 6),
    )


def test_queueing_a_shared_core_and_counting_are_parts_of_their_own_and_take_no_more_than_is_left():
    busy = kernel(seconds=3, parts={"busy_host": 0.3}, counting_seconds=0.9)
    assert assessed(busy, queued_seconds=1.5).time_parts == approx(
        {"core": 1, "busy_host": 1.8, "counting": 0.2}
    )


def test_a_busy_host_changes_neither_a_verdict_nor_a_gain():
    assert assessed(kernel(seconds=8, parts={"busy_host": 1}), queued_seconds=6).verdict == "healthy"
    assert first(branchy(seconds=4), queued_seconds=3).gain.expected == approx(2)


@pytest.mark.parametrize("power", [1, -1])
def test_the_model_must_be_within_1_5_for_a_clean_bill_and_2_2_for_a_cause(power):
    assert sides(lambda off: assessed(kernel(seconds=off**power)).verdict == "healthy", 1.5) == UP_TO
    assert sides(lambda off: "branch-misses" in codes(branchy(seconds=off**power)), 2.2) == UP_TO
    vetoed = assessed(branchy(seconds=3**power))
    assert "time model gives 1" in vetoed.verdicts.unknown["branch-misses"] and vetoed.verdict == "unknown"


def test_a_gap_is_flagged_beyond_2_2_unless_other_work_took_a_fifth():
    assert sides(lambda seconds: codes(kernel(seconds=seconds)), 2.2) == FROM
    assert sides(lambda share: codes(kernel(seconds=9, parts={"busy_host": share})), 0.2) == UP_TO


def test_a_kernel_that_stalls_for_over_half_its_time_is_not_healthy():
    assert sides(lambda share: assessed(kernel(parts={"tlb": share})).verdict == "healthy", 0.5) == UP_TO


def test_a_healthy_loop_with_no_branch_is_not_told_to_look_for_any():
    """It is far from any roof, as miniBUDE is."""
    found = assessed(kernel(traits="", **{"busy_seconds.arithmetic": 0.9, "busy_seconds.issue": 0.5}))
    assert (found.verdict, found.saturates, found.findings) == ("healthy", "arithmetic", [])


def test_a_loops_range_reaches_2_2_to_either_side_and_less_for_a_small_gain():
    large, small = ([1 / (1 - each) for each in ranged(1, gain).amounts[:3]] for gain in (10, 1.3))
    assert (large, small) == (approx([10, 10 / 2.2, 22]), approx([1.3, 1.3**0.05, 1.3**3]))


@pytest.mark.parametrize(("expected", "span"), [(1.4, 1.99), (2.95, 1.99), (3.05, 2.99), (20, 2.99)])
def test_a_stated_range_spans_under_2_and_for_a_gain_over_3_under_3(expected, span):
    gain = first(branchy(expected)).gain
    assert gain.high / gain.low == approx(span) and 1 < gain.low < gain.expected < gain.high


def test_a_gain_is_told_for_the_program_too_and_has_a_limit():
    gain = first(branchy(), kernel("other")).gain
    assert (gain.seconds_saved, gain.program_expected) == approx((0.5, 2 / 1.5))
    assert gain.low < gain.expected < gain.high <= gain.at_most
    assert first(branchy(1e6)).gain.expected == approx(100)


def test_with_no_time_a_cause_goes_by_the_model_and_has_no_gain():
    found = runs.kernels(once(run_of(branchy())))["f"]
    assert (found.verdict, found.findings[0].gain, found.time_parts) == ("branch-misses", None, None)


def test_branch_misses_from_1_per_cent_if_a_third_are_not_the_ends_of_loops():
    assert sides(lambda gain: first(branchy(gain)).gain, 1.3) == FROM
    assert sides(lambda share: codes(branchy(missed=share * 1e8)), 0.01) == FROM
    assert sides(lambda inner: codes(branchy(mispredicted_exits=(1 - inner) * 1e7)), 1 / 3) == FROM
    assert "by their kind" in first(branchy(mispredicted_targets=9e6)).remedy


def test_where_no_select_pays_branch_misses_are_named_with_no_gain_from_30_per_cent():
    def found(share):
        return causes(kernel(parts={"branches": share}, seen={"branches": 1e8, "mispredictions": 1e7}))

    assert sides(found, 0.3) == FROM
    assert found(0.4)[0].gain is None and "would cost what it saves" in found(0.4)[0].remedy


def test_a_mispredicted_call_is_the_callers_finding_though_its_target_waits():
    caller = kernel(seen={"calls": 2e7, "mispredictions": 1e7, "mispredicted_targets": 1e7})
    target = kernel("target", parts={"branches": 0.8}, gains={"branchless": 5})
    assert first(caller, callees=[target]).gain.expected == approx(2 / 1.2)
    assert assessed(caller, callees=[target], name="target").verdict == "branch-misses"


def test_tlb_misses_from_a_walk_in_a_thousand_instructions():
    def walking(share):
        return kernel(parts={"tlb": 0.5}, gains={"huge_pages": 2}, seen={"page_walks": share * 1e9})

    assert sides(lambda share: codes(walking(share)) == ["tlb-misses"], 1e-3) == FROM


def strided(share=0.8, packed=4.0, padded=1.0, traits="stride", **gains):
    parts = {"L3": share / 2, "conflicts": share / 2}
    seen = {"strided_misses": 1e8, "sparse_bytes": 8e8}
    return kernel(parts=parts, gains={"packed": packed, "padded": padded} | gains, seen=seen, traits=traits)


def test_a_stride_from_15_per_cent_of_the_time_unless_padding_saves_85_per_cent_as_much():
    assert sides(lambda share: codes(strided(share)), 0.15) == FROM
    assert (
        sides(lambda share: codes(strided(padded=1 / (1 - share * 0.75))) == ["cache-conflicts"], 0.85)
        == FROM
    )
    assert codes(strided(padded=2)) == ["strided-access", "cache-conflicts"]


def test_a_walk_down_columns_is_strided_whatever_padding_would_gain():
    assert codes(strided(padded=4, traits="stride columns", interchanged=4))[0] == "strided-access"
    assert first(strided()).evidence["line_share"] == 1 / 8


def test_a_stride_needs_15_per_cent_of_the_misses():
    def is_found(share):
        return codes(replace(strided(), traffic=(1e6, *[1e8 / share * 64 / 0.75] * 3))) == ["strided-access"]

    assert sides(is_found, 0.15) == FROM


def test_an_interchange_gains_the_vectors_that_the_build_allows_in_the_order_of_the_language():
    columns = strided(0, 1, traits="stride columns reduction", interchanged=2, interchanged_vectors=8)
    gains = [first(columns, flags=each).gain.expected for each in ("-O2", "-O3", "-O3 -march=znver3")]
    assert gains == approx([2, 8, 16])
    assert first(columns, flags="-O3 -fno-tree-vectorize").gain.expected == approx(2)
    assert (
        "last index" in first(columns).remedy and "first index" in first(columns, language="fortran").remedy
    )


def scattered(share=0.8, **more):
    gains, seen = {"prefetched": 2**1.25, "packed": 5}, {"scattered_misses": 1e7}
    return kernel(parts={"memory_latency": share}, gains=gains, seen=seen | more, traits="gather")


def test_scattered_misses_from_30_per_cent_and_a_prefetch_only_in_a_loop_of_32_trips():
    def remedy(trips, **options):
        run = run_of(scattered(iterations=trips * 1e5, runs=1e5), **options)
        run.scopes[1] = replace(run.scopes[1], kind="loop")
        return runs.kernels(run, by="loop")["f"].findings[0].remedy

    assert sides(lambda share: codes(scattered(share)), 0.3) == FROM
    assert sides(lambda trips: "Prefetch" in remedy(trips), 32) == FROM
    assert "refetch" not in remedy(100, language="fortran")
    assert first(scattered()).gain.expected == approx(2)
    assert "iterations ahead" in remedy(100) and "calls ahead" in first(scattered()).remedy


def test_where_no_remedy_pays_latency_is_named_with_no_gain_from_half_of_the_time():
    def found(share):
        return causes(
            kernel(parts={"memory_latency": share}, seen={"scattered_misses": 1e7}, traits="gather")
        )

    assert sides(found, 0.5) == FROM and found(0.8)[0].gain is None


def test_a_model_that_takes_longer_than_the_code_promises_that_much_less_for_its_misses():
    gains = [first(replace(strided(), seconds=each)).gain.expected for each in (0.75, 1, 1.5)]
    assert gains == approx([3, 4, 4])


def test_a_chase_gains_an_array_if_it_misses_and_three_chains_if_it_does_not():
    def chasing(part):
        return first(
            kernel(parts={part: 0.9}, gains={"packed": 10}, seen={"chased_loads": 1e7}, traits="chase")
        )

    assert (chasing("memory_latency").gain.expected, chasing("dependencies").gain.expected) == approx((10, 3))
    assert chasing("memory_latency").evidence["seconds_per_load"] == approx(1e-7)


def chained(share=0.8, traits="reduction", vectors=8):
    return kernel(
        parts={"dependencies": share}, gains={"unchained": 1 / (1 - share), "vectors": vectors}, traits=traits
    )


def test_a_chain_is_the_one_finding_from_a_fifth_of_the_time():
    assert sides(lambda share: codes(chained(share)) == ["dependency-chain"], 0.2) == FROM
    assert "80% of its time" in first(chained()).message and first(chained()).gain.expected == approx(8)


def test_short_rows_whose_chains_overlap_have_no_chain():
    """As HPCCG's sparse product."""
    assert assessed(chained(0.01, "reduction gather", vectors=1.1)).verdict == "healthy"


def test_a_recurrence_gains_at_most_three_chains_and_nothing_if_it_only_repeats():
    found = first(chained(traits="recurrence"))
    assert found.gain.expected == approx(3) and "independent rows" in found.remedy
    assert first(chained(traits="recurrence repeats")).gain is None


def test_an_unbroken_recurrence_has_no_gain_and_a_histogram_gets_copies():
    assert first(chained(traits="recurrence unbroken")).gain is None
    assert first(chained(traits="recurrence early_exit")).gain is None
    found = first(chained(traits="recurrence collisions scatter repeats"))
    assert found.gain.expected == approx(3) and "several copies" in found.remedy


def test_partial_sums_are_advised_from_8_trips():
    def found(trips):
        loop = chained(vectors=1)
        return codes(replace(loop, more=loop.more | {"seen.iterations": trips * 1e5, "seen.runs": 1e5}))

    assert sides(found, 8) == FROM


def test_a_recurrence_has_rows_if_one_run_of_it_covers_under_half_of_its_data():
    def is_promised(share):
        loop = chained(traits="recurrence")
        sizes = {"calls": 10, "dense_bytes": 10 * share * 1e6, "footprint_bytes": 1e6}
        return first(replace(loop, more=loop.more | sizes)).gain

    assert sides(is_promised, 0.5) == UP_TO


def test_a_recurrence_is_to_be_regrouped_where_that_gains_1_3():
    def found(gain, **options):
        gains = {"unchained": 5, "regrouped": gain}
        return first(kernel(parts={"dependencies": 0.8}, gains=gains, traits="recurrence"), **options)

    assert sides(lambda gain: "Shorten the chain" in found(gain).remedy, 1.3) == FROM
    assert found(2).gain.expected == approx(2)
    assert "-ffast-math" in found(2).remedy and "-ffast-math" not in found(2, flags="-Ofast").remedy


def test_divides_from_a_fifth_of_the_time_with_reciprocals_where_divisors_repeat():
    def dividing(share=0.75, reciprocals=2, **seen):
        gains = {"reciprocals": reciprocals, "no_divides": 4}
        return kernel(
            parts={"divider": share}, gains=gains, seen={"divides": 1e8, "known_divisors": 5e7} | seen
        )

    assert sides(lambda share: codes(dividing(share)), 0.2) == FROM
    assert (
        "-ffast-math" in first(dividing()).remedy and "-ffast" not in first(dividing(), flags="-Ofast").remedy
    )
    assert first(dividing(reciprocals=1.1)).gain.expected == approx(4**0.6)
    assert "constant" in first(dividing(integer_divides=1e9)).remedy


def test_sharing_is_promised_from_one_and_a_half_divides_an_iteration_or_for_roots_that_are_compared():
    def found(divides, **seen):
        seen |= {"divides": divides * 1e8, "iterations": 1e8}
        return first(kernel(parts={"divider": 0.75}, gains={"no_divides": 4}, seen=seen))

    assert sides(lambda each: found(each).gain, 1.5) == FROM
    assert sides(lambda share: found(0, roots=1e8, compared_roots=share * 1e8).gain, 0.5) == FROM
    assert not found(2, roots=2e8).gain
    assert "reciprocals in an array" in found(1).remedy and "Share one" in found(2).remedy


def test_vectors_come_before_fewer_divides_where_they_gain_1_3_times_as_much_and_are_not_ruled_out():
    def leads(times, **build):
        gains, seen = {"reciprocals": 2, "vectors": 2 * times}, {"divides": 1e8, "known_divisors": 5e7}
        loop = kernel(parts={"divider": 0.75}, gains=gains, seen=seen, traits="")
        return codes(loop, **build)[0] == "not-vectorized"

    assert sides(leads, 1.3) == FROM and not leads(4, flags="-O2 -fno-tree-vectorize")


def test_llvm_gains_what_its_interleaved_vectors_do():
    gains = [first(vectorisable(), compiler=each).gain.expected for each in ("gcc", "clang")]
    assert gains == approx([4, 2])


@pytest.mark.parametrize(
    "trait",
    [
        *("recurrence", "carried_in_memory", "carried_value", "calls"),
        *("scatter", "chase", "early_exit", "conditional_fields", "nests"),
    ],
)
def test_vectors_are_not_advised_past_an_obstacle_which_the_verdict_names(trait):
    found = assessed(vectorisable(trait))
    assert found.verdict == "healthy" and "does not fit vectors" in found.verdict_reason


def test_a_function_with_no_loop_is_not_told_to_vectorise():
    """As the ray tracer's `scene_intersect`, all of whose FLOPs are scalar."""
    assert codes(kernel(flops={"fp64.64.add": 1e9})) == []


def test_masks_and_single_lanes_gain_less_than_the_model_has():
    gains = [first(vectorisable(each)).gain.expected for each in ("", "conditional_store", "gather")]
    assert gains == approx([4, 4**0.9, 4**0.35])
    assert first(vectorisable("backwards")).gain.expected == approx(4**0.7)
    gains = [first(vectorisable(each)).gain.expected for each in ("stride", "conditions")]
    assert gains == approx([4**0.7, 4**0.9])
    assert codes(vectorisable("gather conditions", gain=16)) == []


def test_code_that_hardly_ran_leaves_vectors_unpromised():
    found = first(vectorisable("conditions untried_branch"))
    assert (found.code, found.gain) == ("not-vectorized", None) and "may forbid" in found.message


def test_flags_may_cost_the_other_code_5_per_cent_or_save_it_25_and_a_directive_leaves_it_alone():
    """The kernel's time against the rest's may be off by 1.4."""
    for flags, least, most in (("-O2", -0.05, 0.25), ("-O3 -mavx2", 0, 0)):
        gain = first(vectorisable(), kernel("other", 3), flags=flags).gain
        assert (1 / 1.4 + 3) / gain.program_low == approx(1 / 1.4 / gain.low + 3 * (1 - least))
        assert (1.4 + 3) / gain.program_high == approx(1.4 / gain.high + 3 * (1 - most))
        assert 4 / gain.program_expected == approx(1 / 4 + 3)


def test_the_programs_range_is_no_wider_than_a_kernels_may_be():
    gain = first(vectorisable(), kernel("other", 0.2)).gain
    assert (gain.high / gain.low, gain.program_high / gain.program_low) == approx((2.99, 1.99))


def test_fast_math_is_a_flag_too_where_it_regroups_or_takes_reciprocals():
    regrouped = kernel(
        parts={"dependencies": 0.8}, gains={"unchained": 5, "regrouped": 2}, traits="recurrence"
    )
    seen = {"divides": 1e8, "known_divisors": 5e7}
    for loop in (regrouped, kernel(parts={"divider": 0.75}, gains={"reciprocals": 2}, seen=seen)):
        assert [first(loop, flags=each).gain.is_by_flags for each in ("-O2", "-Ofast")] == [True, False]


def test_vectors_for_one_loop_count_those_that_come_to_its_neighbours_but_no_untried_ones():
    def saved(neighbour, is_direct=True):
        chain = Slowdown(saving=Saving(0.5, 1, is_direct, is_of_vectors=True))
        causes = added([{dependency_chain.RULE: chain}, {not_vectorized.RULE: Slowdown(saving=neighbour)}])
        return [each.saving.seconds for each in Breakdown(1, causes, {}).named.values()]

    assert saved(Saving(0.2, 1, is_of_vectors=True)) == [approx(0.7)]
    assert saved(Saving(0.3, 1, False, is_of_vectors=True)) == [0.8, 0.3]
    assert saved(Saving(0.3, 1, False, is_of_vectors=True), is_direct=False) == [0.5, 0.3]
    assert saved(Saving(0.2, 1, is_of_vectors=True, is_promised=False)) == saved(Saving(0.2, 1)) == [0.5]
    parts = [Slowdown(saving=Saving(0.4, 1)), Slowdown(saving=Saving(0.3, 1, is_promised=False))]
    assert added({not_vectorized.RULE: each} for each in parts)[not_vectorized.RULE].saving.seconds == 0.4


@pytest.mark.parametrize(
    ("traits", "build", "said", "unsaid"),
    [
        ("", {}, "Build with -O3 -march=native.", "fast-math"),
        (
            "",
            {"flags": "-O3 -march=znver3 -fno-tree-vectorize"},
            "Build without -fno-tree-vectorize.",
            "native",
        ),
        ("", {"flags": "-O2", "compiler": "clang"}, "Build with -march=native.", "-O3"),
        ("", {"flags": "-O3 -mavx2"}, "`restrict`", "Build"),
        ("", {"flags": "-O3 -mavx2", "language": "c++"}, "`__restrict`", "Build"),
        ("", {"flags": "-O3 -mavx2 -fopenmp", "language": "fortran"}, "`!$omp simd`.", "restrict"),
        ("reduction", {"flags": "-O3"}, "-march=native -ffast-math", "-O3"),
        ("reduction", {"flags": "-O3"}, "changes rounding", "restrict"),
        ("reduction", {"flags": "-Ofast"}, "Build with -march=native.", "-ffast-math"),
        ("reduction", {"compiler": "rustc", "language": "rust"}, "partial results", "omp"),
        ("many_arrays", {}, "add `#pragma omp simd` with -fopenmp-simd. Build with -O3", "rounding"),
        ("many_arrays", {"language": "fortran"}, "Build with -O3", "omp"),
        ("kept_element", {}, "load it again", "rounding"),
        ("reduction sum_in_memory", {}, "local variable", "restrict"),
    ],
)
def test_advice_on_vectors_fits_the_build(traits, build, said, unsaid):
    remedy = first(vectorisable(traits), **build).remedy
    assert said in remedy and unsaid not in remedy


@pytest.mark.parametrize(
    "file", ["/usr/lib/x86_64-linux-gnu/libm.so.6", "/opt/env/bin/python3.11", "/a/site-packages/b.so"]
)
def test_an_installed_library_gets_advice_on_its_data_alone(file):
    assert codes(vectorisable(), file=file, flags="-O0") == codes(branchy(), file=file) == []
    found = first(strided(), file=file)
    assert "arrays that it is given" in found.remedy and found.gain is None


def test_fma_is_advised_with_the_flag_that_is_missing():
    unfused = kernel(gains={"fused": 1.5}, flops={"fp64.256.add": 1e9, "fp64.256.mul": 1e9})
    assert first(unfused).remedy.startswith("Build with -march=native. ")
    assert "without -ffp-contract=off" in first(unfused, flags="-O3 -mavx2 -ffp-contract=off").remedy


def test_fma_is_named_with_no_gain_where_arithmetic_is_busy_though_the_model_has_adders_to_spare():
    def busy(share):
        return kernel(flops={"fp64.256.add": 1e9, "fp64.256.mul": 1e9}, **{"busy_seconds.arithmetic": share})

    assert (first(busy(1)).code, first(busy(1)).gain) == ("no-fma", None)
    assert sides(lambda share: codes(busy(share)), 0.8) == FROM


def test_fma_saves_35_per_cent_of_the_time_of_the_pairs():
    def found(share):
        flops = {"fp64.256.add": (1 - share / 2) * 1e9, "fp64.256.mul": share / 2 * 1e9}
        return codes(kernel(flops=flops, **{"busy_seconds.arithmetic": 1}))

    assert sides(found, (1 - 1 / 1.3) / 0.35) == FROM


def test_tiling_saves_the_far_levels_share_of_the_refetches():
    nest = kernel(parts={"DRAM": 0.8}, footprint_bytes=0.75e6 / 4, nest_entries=1, nest_accesses=1)
    assert (first(nest).code, first(nest).gain.expected) == ("low-reuse", approx(1 / (1 - 0.8 * 0.75)))


def test_an_unoptimised_build_has_that_one_cause():
    both = kernel(gains={"optimized": 2, "vectors": 8}, traits="")
    assert (codes(both, flags="-O0"), codes(both)) == (["not-optimized"], ["not-vectorized"])
    assert first(both, flags="-O0").gain.expected == approx(2**1.25)


@pytest.mark.parametrize(
    ("code", "name", "least"),
    [
        ("false-sharing", "falsely_shared", 0.002),
        ("contention", "truly_shared", 0.002),
        ("denormals", "subnormal", 0.1),
    ],
)
def test_what_the_model_leaves_over_goes_to_shared_lines_or_subnormals_if_they_are_frequent(
    code, name, least
):
    def slowed(share, seconds=5):
        return kernel(seconds=seconds, seen={name: share * 1e9})

    assert sides(lambda share: codes(slowed(share)) == [code], least) == FROM
    assert first(slowed(0.5)).gain.expected == approx(5)
    assert assessed(slowed(0.5, seconds=1)).verdict == "healthy"


def test_ending_contention_ends_its_atomics_too():
    assert first(kernel(seconds=5, seen={"truly_shared": 1e8, "atomics": 1e8})).gain.expected == approx(10)


def test_small_calls_up_to_40_instructions_are_the_callers_finding():
    def calling(length, name="f", **options):
        callee = kernel("small", gains={"inlined": 2}, seen={"returns": 1e9 / length})
        return assessed(kernel(gains={"inlined": 2}), callees=[callee], name=name, **options)

    assert sides(lambda length: calling(length).has("call-overhead"), 40) == UP_TO
    assert calling(10).findings[0].gain.expected == approx(2) and "-flto" in calling(10).findings[0].remedy
    assert "-flto" not in calling(10, flags="-O2 -flto").findings[0].remedy
    assert (calling(10, "small").verdict, calling(10, "small").findings) == ("call-overhead", [])


def in_linux(name, seconds, **options):
    return library(name, seconds, system_call_seconds=seconds, **options)


@pytest.mark.parametrize(
    ("code", "called", "saved"),
    [
        ("library-calls", library("_ZGVbN2vv_pow", 3, "/usr/lib/libmvec.so.1"), (0.02, 1 - 1 / 1.5, 0.7)),
        ("allocation", library("malloc", 3), (0.5, 0.95, 1.3)),
        ("allocation", library("operator new(unsigned long)", 3), (0.5, 0.95, 1.3)),
        ("system-calls", in_linux("write", 3), (0.5, 0.92, 1)),
        ("contention", library("pthread_mutex_lock", 3), (0, 1, 2)),
        ("call-overhead", library("qsort", 3), (0.2, 0.45, 0.65)),
    ],
)
def test_a_librarys_time_is_a_finding_of_its_caller(code, called, saved):
    found, (least, usual, most) = first(kernel(), libraries=[called]), saved
    assert (found.code, found.gain.expected) == (code, approx(4 / (4 - 3 * usual)))
    assert 1 - 1 / found.gain.low >= 0.75 * least - 1e-9 and 1 - 1 / found.gain.high <= 0.75 * most + 1e-9
    callee = assessed(kernel(), libraries=[called], name=called[0].name)
    assert (callee.verdict, causes(kernel(), libraries=[called], name=called[0].name)) == (code, [])


def test_a_loop_that_only_calls_pow_gets_its_vector_form_and_no_other_advice():
    def found(traits):
        return causes(vectorisable(traits), libraries=[library("pow", 3, LIBM)])

    ((plain,), (carried,)) = found("calls"), found("calls recurrence")
    assert "-ffast-math" in plain.remedy and plain.gain.expected == approx(0.75 * 4)
    assert "-ffast-math" not in carried.remedy and carried.gain is None


def test_vector_forms_gain_by_their_lanes_and_speed_up_no_more_of_the_loop_than_their_own_time():
    def gain(name, seconds):
        return first(vectorisable("calls"), libraries=[library(name, seconds, LIBM)]).gain.expected

    assert (gain("expf", 3), gain("erf", 3), gain("erff", 3)) == approx((0.75 * 8, 0.75 * 4, 0.75 * 8))
    assert gain("exp", 0.5) == approx(1.5 / (0.5 + 1 / 3))


@pytest.mark.parametrize("own_seconds", [1e-4, 0])
def test_a_caller_too_short_to_time_has_the_finding_of_a_library_that_takes_10_ms(own_seconds):
    def advice(seconds):
        functions = replace(kernel(), seconds=own_seconds), kernel("other", 0.01)
        run = run_of(*functions, libraries=[in_linux("write", seconds, calls=1)])
        return [each.finding.code for each in runs.analyze(run).runs[0].overview.advice]

    assert sides(advice, 0.01) == FROM and advice(3) == ["system-calls"]


def test_the_first_touch_of_a_growing_heap_is_no_allocation_from_half_of_mallocs_time():
    def found(share):
        faults = {"page_faults": 1e5, "page_fault_seconds": 3 * share}
        return codes(kernel(), libraries=[library("malloc", 3, **faults)])

    assert sides(found, 0.5) == UP_TO


def test_the_stub_of_a_call_is_no_callee_that_would_bar_its_vector_form():
    def is_promised(callee):
        options = {"libraries": [library("pow", 3, LIBM)], "callees": [kernel(callee, 0.1)]}
        return bool(first(vectorisable("calls"), **options).gain)

    assert (is_promised("[plt]"), is_promised("helper")) == (True, False)


def test_other_branches_leave_a_call_its_vector_form_if_98_per_cent_of_the_iterations_make_it():
    def is_promised(share):
        loop = vectorisable("calls conditions", iterations=1e7 / share)
        return first(loop, libraries=[library("pow", 3, LIBM)]).gain

    assert sides(is_promised, 0.98) == FROM


def test_only_a_vector_form_for_sse_is_to_be_widened():
    narrow, wide = (
        first(kernel(), libraries=[library(each, 3, "/usr/lib/libmvec.so.1")], flags="-O3")
        for each in ("_ZGVbN2vv_pow", "_ZGVeN8vv_pow")
    )
    assert "most of all in pow" in narrow.message and narrow.remedy.startswith("Build with -march=native, so")
    assert wide.gain is None and wide.remedy.startswith("Call it less")


def test_a_cause_with_no_gain_ranks_as_if_it_saved_15_per_cent_of_its_kernel():
    def leads(share):
        other = replace(branchy(seconds=2 * share), name="other")
        scaled = {name: each * 2 * share for name, each in other.more.items() if "seconds" in name}
        run = run_of(chained(traits="recurrence unbroken"), replace(other, more=other.more | scaled))
        return runs.analyze(run).runs[0].overview.advice[0].finding.code == "dependency-chain"

    assert sides(leads, 0.15) == UP_TO


def test_a_promise_speaks_for_its_kind_unless_a_cause_with_none_is_twice_as_large():
    def is_promised(times):
        savings = Saving(0.1, 1), Saving(0.1 * times, 1, is_promised=False)
        (cause,) = added({not_vectorized.RULE: Slowdown(saving=each)} for each in savings).values()
        return cause.saving.is_promised

    assert sides(is_promised, 2) == UP_TO


def test_system_calls_promise_a_gain_only_up_to_20_us_each():
    assert (
        sides(lambda each: first(kernel(), libraries=[in_linux("read", 3, calls=3 / each)]).gain, 20e-6)
        == UP_TO
    )


def faulting(name="f", seconds=2.0, faults=1e6, in_kernel=1.0, **more):
    return kernel(name, seconds, page_faults=faults, page_fault_seconds=in_kernel, **more)


def test_a_few_faults_do_not_get_a_neighbours_time_in_linux():
    """As LULESH's `CalcKinematicsForElems`. A fault takes 1 us."""
    found = assessed(faulting(seconds=1, faults=140, in_kernel=0.28), faulting("other", in_kernel=0.72))
    assert (found.verdict, found.time_parts["operating_system"]) == ("healthy", approx(140e-6, rel=1e-3))


def test_faults_get_what_the_model_leaves_over_from_15_per_cent_and_up_to_twice_their_cost():
    def charged(cost):
        return assessed(faulting(seconds=4, in_kernel=cost)).time_parts["operating_system"] / cost

    assert sides(lambda share: charged(4 * share) == approx(2), 0.15) == FROM


def test_faults_take_at_most_95_per_cent_of_a_kernel():
    assert assessed(faulting(seconds=2, in_kernel=9)).time_parts["operating_system"] == approx(0.95 * 2)


def test_memory_is_to_be_reused_from_faults_on_three_times_the_footprint_and_else_to_get_huge_pages():
    def found(times):
        return first(faulting(footprint_bytes=4096e6 / times))

    assert sides(lambda times: "use them again" in found(times).remedy, 3) == FROM
    assert (found(4).gain.expected, found(1).gain.expected) == approx((2, 2 / 1.3))


def test_huge_pages_promise_a_gain_only_up_to_2_us_a_fault():
    assert sides(lambda each: first(faulting(faults=1 / each, footprint_bytes=1e10)).gain, 2e-6) == UP_TO


def test_the_faults_and_the_brk_of_a_trimmed_heap_are_one_finding():
    """From 30 ns in `brk` for each fault."""

    def found(seconds, entry="free"):
        return codes(
            faulting(footprint_bytes=1e7),
            libraries=[library(entry, 0.001), in_linux("brk", seconds, entry=entry)],
        )

    assert (found(0.031), found(0.029)) == (["allocation"], ["page-faults"])
    assert found(0.1, "malloc") == ["page-faults"]


def test_a_footprint_that_is_mostly_a_guess_hides_no_trimming():
    calls = [library("free", 0.001), in_linux("brk", 0.1, entry="free")]
    run = run_of(faulting(footprint_bytes=4e9), libraries=calls)
    rough = [
        replace(each, error=3e9) if each.quantity == "footprint_bytes" else each for each in run.measurements
    ]
    found = (runs.kernels(each)["f"].verdict for each in (run, replace(run, measurements=rough)))
    assert tuple(found) == ("page-faults", "allocation")


def test_a_serial_section_from_a_fifth_of_a_program_that_has_a_fifth_of_its_work_in_parallel():
    def found(parallel_seconds):
        return causes(kernel(), kernel("parallel", parallel_seconds, threads=2))

    assert sides(lambda share: found(1 / share - 1), 0.2) == FROM
    assert sides(lambda share: found(share / (1 - share) / 2), 0.2) == FROM
    assert (found(1)[0].code, found(1)[0].gain.expected) == ("serial-section", approx(2**0.85))


def one_field(in_dram, seconds=1.0):
    """It loads 8 bytes of each line, and its windows show no stride."""
    rows = {"strided_bytes": 1e9, "strided_line_bytes": 8e9}
    return replace(kernel(seconds=seconds, parts={"DRAM": in_dram}, **rows), traffic=(1e9, 8e9, 8e9, 8e9))


def test_the_counts_name_a_stride_that_vectors_hide_if_memory_takes_over_half():
    assert sides(lambda share: "strided-access" in codes(one_field(share)), 0.5) == FROM


def test_the_counts_name_a_cause_in_the_traffic_where_the_model_does_not_fit():
    found = first(one_field(0.1, seconds=3))
    assert (found.code, found.gain) == ("strided-access", None)
