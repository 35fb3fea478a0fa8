"""Each cause that needs no trace on both sides of each of its thresholds, and its gain.

The scripted core reads 20 GB/s from DRAM, makes a scalar load in 0.16 ns, and adds or divides in 1 ns.
"""

from collections import Counter
from dataclasses import replace

import pytest
from msgspec import structs
from pytest import approx
from support import runs
from support.changed_runs import with_rows
from support.evidence import FROM, UP_TO, N, finding, machine, on_gpu, once, plus, program, scalar, sides
from support.gpu_mock import FP32_PER_S, launch, without
from support.runs import TRIAD, Function

from profroof.analysis.findings import catalogue
from profroof.analysis.findings.evidence import CodeEvidence, LoopSequence, TimedCode
from profroof.analysis.findings.rule import Found, Saving, Slowdown
from profroof.analysis.profile import Profile, ranks
from profroof.analysis.roofline.benchmarks import Benchmarks
from profroof.analysis.roofline.costs import Costs
from profroof.analysis.roofline.time_parts import TimeAccount
from profroof.data.machine import Link
from profroof.data.results.assessment import OverRanks, RankSpread
from profroof.data.run.job import MpiUse, Sent

CORE = machine(1)
SUM = scalar("sum", 0.1, {"64.add": 1}, (8, 0, 0, 0), dense_bytes=8, chain_adds=1)


def costs_of(function, on=CORE):
    return Costs.of(Profile(runs.make(function))[1], Benchmarks(on))


def found(code, evidence):
    outcomes = (each for rule, each in catalogue.judged(evidence) if rule.code == code)
    return next((each for each in outcomes if isinstance(each, Found)), None)


def in_loop(code, flops, traffic, seconds=None, on=CORE, **known):
    """What one rule finds in a loop with these figures for each turn, however little that would gain."""
    costs = costs_of(scalar("loop", 1, flops, traffic, **known), on)
    time = seconds or costs.seconds
    return found(code, CodeEvidence(costs=costs, seconds=time, is_timed=bool(seconds), is_outer_loop=False))


def dividing(gain, slack=1):
    """Its loads take 0.16 s."""
    return program(scalar("f", 0.16 * gain * slack, {"256.div": 1.6 * gain}, (80, 0, 0, 0), dense_bytes=80))


def test_a_rule_names_a_cause_from_a_gain_of_1_3():
    assert sides(lambda gain: finding(dividing(gain), "f", "division-bound"), 1.3) == FROM


@pytest.mark.parametrize(("slack", "kept"), [(1.5, 1.5), (4, 2)])
def test_a_saving_is_the_shorter_demand_with_a_slack_of_up_to_2(slack, kept):
    assert finding(dividing(10, slack), "f", "division-bound").gain.seconds_saved == approx(
        kept * (1.6 - 0.16)
    )


def test_no_rule_promises_an_endless_gain():
    gain = Slowdown(saving=Saving(1, 1)).with_gain(1, 2).gain
    assert (gain.at_most, gain.program_at_most) == approx((1e4, 2), rel=1e-3)


def test_remedies_take_a_chain_of_40_to_125_per_cent_of_the_time():
    def is_found(share):
        return finding(program(replace(SUM, seconds=0.1 / share)), "sum", "dependency-chain")

    assert (sides(is_found, 0.4), sides(is_found, 1.25)) == (FROM, UP_TO)


def test_remedies_name_the_level_that_a_tenth_of_the_chased_loads_reach():
    def goes_to_dram(share):
        return in_loop("latency-bound", {}, (8, 64, 64, 64 * share), 1, chased_loads=1).level == "DRAM"

    assert sides(goes_to_dram, 0.1) == FROM


STRIDE = {"strided_bytes": 8, "strided_line_bytes": 64}


def test_remedies_need_30_per_cent_more_fetched_than_used():
    assert sides(lambda over: in_loop("strided-access", {}, (8, *[8 * over] * 3), 1, **STRIDE), 1.3) == FROM


def test_remedies_with_no_time_blame_a_stride_for_all_up_to_16_instructions_a_line():
    def takes_all(instructions):
        """Its FLOPs take 5 s."""
        stride = in_loop(
            "strided-access", {"256.fma": 4000}, (8, 64, 64, 64), instructions=instructions, **STRIDE
        )
        return stride.saving.seconds == approx(5)

    assert sides(takes_all, 16) == UP_TO


def test_low_reuse_from_1_5_fetches_a_byte_and_in_a_stencil_up_to_5():
    def refetching(times, **known):
        return in_loop(
            "low-reuse", {}, (8,) * 4, dense_bytes=8, footprint_bytes=4 / times, nest_entries=2 / N, **known
        )

    assert sides(lambda times: refetching(times, nest_accesses=1), 1.5) == FROM
    assert sides(refetching, 5) == UP_TO


def unfused(shared, **of_loop):
    """Two loops of 1 GB each, which take 0.1 s together."""
    loop = costs_of(scalar("loop", 1, {}, (1, 10, 10, 10), **{"footprint_bytes": 10} | of_loop)).scope
    whole = costs_of(scalar("f", 1, {}, (2, 20, 20, 20), footprint_bytes=20 * (1 - shared)))
    return found("low-reuse", LoopSequence(costs=whole, loops=[loop, loop], seconds=0.1))


def test_low_reuse_from_loops_that_share_15_per_cent_of_their_data_which_makes_three_trips():
    assert sides(unfused, 0.15) == FROM
    assert unfused(0.16).saving.seconds == approx(3 * 0.16 * 0.1)


def test_a_loop_sweeps_no_more_than_it_uses_however_large_its_footprint_seems():
    rough = {"footprint_bytes": 200, "dense_bytes": 10}
    assert (unfused(0, **rough), unfused(0.5, **rough).swept_bytes) == (None, unfused(0.5).swept_bytes)


def test_no_fma_if_half_the_flops_could_pair_and_under_1_per_cent_do():
    def is_found(pairing=0.9, fused=0):
        flops = {"256.mul": pairing / 2, "256.add": 1 - fused - pairing / 2, "256.fma": fused}
        return in_loop("no-fma", flops, (8, 0, 0, 0))

    assert (sides(is_found, 0.5), sides(lambda share: is_found(fused=share), 0.01)) == (FROM, UP_TO)


def test_not_vectorized_up_to_128_bits():
    narrow, wide = (in_loop("not-vectorized", {f"{bits}.fma": 8}, (8, 0, 0, 0)) for bits in (128, 256))
    assert (narrow.scalar_share, narrow.widest_bits, wide) == (0, 256, None)


def test_not_vectorized_asks_for_the_narrowest_vectors_within_5_per_cent_of_the_best():
    def is_narrow(slowdown):
        read = next(each for each in CORE.memory if each.name == "L1 256-bit read-only")
        half = replace(read, width_bits=128, bytes_per_s=read.best / slowdown)
        on = replace(CORE, memory=[*CORE.memory, half])
        return in_loop("not-vectorized", {}, (8, 0, 0, 0), on=on, dense_bytes=8).best_bits == 128

    assert sides(is_narrow, 1.05) == UP_TO


def imbalance(uneven=2, spread=None):
    """One of its two threads has all of its 2 s."""
    work = {"instructions": 2e9, "busiest_instructions": uneven * 1e9}
    scope = costs_of(replace(TRIAD, seconds=2, threads=2, more=work)).scope
    scope = structs.replace(scope, ranks=OverRanks(seconds=spread, flops=None, slowest=0))
    return found("load-imbalance", TimedCode(scope=scope, account=TimeAccount(seconds=2, parts={})))


def test_load_imbalance_from_15_per_cent_more_work_and_between_ranks_from_half_of_it():
    assert sides(imbalance, 1.15) == FROM
    assert sides(lambda lead: imbalance(spread=RankSpread(min=0, mean=2 - lead, max=2)).ranks, 0.5) == FROM


def mpi_wait(seconds, *in_mpi, size=8):
    uses = [
        MpiUse(seconds=each, sent={"shared-memory": Sent(bytes=round(size), messages=1)}) for each in in_mpi
    ]
    links = [Link(name="shared-memory", bytes_per_s=1e9)]
    job = [
        runs.rank(number, 2, replace(TRIAD, seconds=seconds), mpi=use, links=links)
        for number, use in enumerate(uses)
    ]
    return next(
        (each for each in runs.analyze(ranks.merged(job)).runs[0].findings if each.code == "mpi-wait"), None
    )


def test_mpi_wait_from_the_share_that_gains_1_3_and_from_20_ms():
    assert sides(lambda share: mpi_wait(1, share, share), 1 - 1 / 1.3) == FROM
    assert sides(lambda seconds: mpi_wait(0.04, seconds, seconds), 0.02) == FROM


def test_mpi_wait_names_a_late_rank_or_a_link_that_explains_half_of_it():
    assert sides(lambda share: "Rank 0" in mpi_wait(2, 1 - share, 1 + share).message, 0.5) == FROM
    assert sides(lambda share: "roof" in mpi_wait(2, 1, 1, size=share * 1e9).message, 0.5) == FROM


def test_unexplained_gap_under_70_per_cent_of_the_ceiling():
    def on_cpu(share):
        return finding(runs.make(replace(TRIAD, seconds=32 / 30 / share)), "triad", "unexplained-gap")

    assert sides(on_cpu, 0.7) == UP_TO
    assert (
        sides(lambda share: finding(on_gpu(launch("k", 1e-3, dram=share * 1e9)), "k", "unexplained-gap"), 0.7)
        == UP_TO
    )


def test_unexplained_gap_with_counters_alone_under_70_per_cent_of_a_perfect_triad():
    """32 GB take 0.8 s at the roof, of which such a triad reaches 74%."""

    def has_gap(share):
        run = with_rows(runs.make(replace(TRIAD, seconds=0.8 / share)), "flops", origin="hardware")
        run.passes[1] = replace(run.passes[1], collector="perf")
        return finding(run, "triad", "unexplained-gap")

    assert sides(has_gap, 0.7 * 0.74) == UP_TO


def test_diagnosis_leaves_a_program_that_only_queued_1_per_cent_of_its_time():
    """That is 0.2 s, of which its chain takes half."""
    run = plus(program(replace(SUM, seconds=20)), 0, 0, queued_seconds=20)
    assert "takes 50% of the time" in finding(run, "sum", "dependency-chain").message


def test_diagnosis_with_no_time_trusts_the_chain_of_a_loop_that_runs_2000_instructions():
    def is_found(instructions):
        short = replace(SUM, more=SUM.more | {"calls": 4 * N / instructions})
        return finding(once(program(short)), "sum", "dependency-chain")

    assert sides(is_found, 2000) == FROM


def function_of(*loops, share=1):
    """These loops have that share of its time and its instructions."""
    flops = sum((Counter(each.flops) for each in loops), Counter())
    traffic = tuple(map(sum, zip(*(each.traffic for each in loops), strict=True)))
    counts = {name: sum(each.more[name] for each in loops) for name in ("instructions", "accesses")}
    counts["instructions"] /= share
    whole = Function("f", sum(each.seconds for each in loops) / share, flops, traffic, 0, more=counts)
    run = runs.make(whole, *loops)
    run.scopes[2:] = [replace(each, kind="loop", parent=1) for each in run.scopes[2:]]
    return runs.kernels(replace(run, machines=[CORE]))["f"]


def test_diagnosis_goes_by_a_functions_loops_from_half_of_it():
    assert sides(lambda share: function_of(SUM, share=share).has("dependency-chain"), 0.5) == FROM


def test_diagnosis_does_not_know_of_a_function_what_it_does_not_of_5_per_cent_of_it():
    def sweep(share, **known):
        return scalar("loop", share, {}, (share, *[200 * share] * 3), dense_bytes=share, **known)

    def is_unknown(share):
        return (
            "low-reuse" in function_of(sweep(1 - share, footprint_bytes=200), sweep(share)).verdicts.unknown
        )

    assert sides(is_unknown, 0.05) == FROM


def accessing(sectors=4, wavefronts=1, seconds=4e-4, **counts):
    """A million warps each access global and shared memory once. A wavefront takes 10 ps of the GPU, a
    sector 10 ps at L2, and the 128 MB that the data fills 128 us at DRAM."""
    counts |= {
        "smsp__sass_inst_executed_op_global": 1e6,
        "memory_l2_theoretical_sectors_global": sectors * 1e6,
        "memory_l2_theoretical_sectors_global_ideal": 4e6,
        "smsp__sass_inst_executed_op_shared": 1e6,
        "memory_l1_wavefronts_shared": wavefronts * 1e6,
        "memory_l1_wavefronts_shared_ideal": 1e6,
    }
    return launch("k", seconds, instructions=1e7, l1=32e6 * sectors, l2=32e6 * sectors, dram=128e6, **counts)


def on_device(code, one):
    return finding(on_gpu(one), "k", code)


def test_gpu_accesses_are_uncoalesced_from_1_5_times_the_ideal():
    assert sides(lambda excess: on_device("uncoalesced-access", accessing(4 * excess)), 1.5) == FROM


def test_uncoalesced_access_is_no_cause_with_arithmetic_at_half_its_roof():
    def is_found(share):
        return on_device("uncoalesced-access", accessing(8, ffma=share * 4e-4 * FP32_PER_S / 2))

    assert sides(is_found, 0.5) == UP_TO


def test_bank_conflicts_from_the_share_of_the_time_that_gains_1_3():
    assert sides(lambda share: on_device("bank-conflicts", accessing(4, 1 + 40 * share)), 1 - 1 / 1.3) == FROM


def doubles(slowdown, busy_seconds=8e-4):
    """It takes 1 ms, and DRAM 0.2 ms."""
    name, metrics = launch("k", 1e-3, dfma=busy_seconds * FP32_PER_S / slowdown / 2, dram=2e8)
    metrics["sm__sass_thread_inst_executed_op_dfma_pred_on.sum.peak_sustained"] = FP32_PER_S / 2e9 / slowdown
    return name, metrics


def test_slow_fp64_from_an_eighth_of_the_fp32_rate():
    assert sides(lambda slowdown: on_device("slow-fp64", doubles(slowdown)), 8) == FROM


@pytest.mark.parametrize(
    ("code", "one", "expected", "at_most"),
    [
        # Either leaves 128 us of 320, with the same slack.
        ("uncoalesced-access", accessing(sectors=32), 320 / 128, 400 / 128),
        ("bank-conflicts", accessing(wavefronts=32), 320 / 128, 400 / 128),
        ("slow-fp64", doubles(64), 0.8 / 0.2, 1 / 0.2),
    ],
    ids=["uncoalesced-access", "bank-conflicts", "slow-fp64"],
)
def test_a_gpu_cause_gains_as_far_as_its_next_busiest_resource(code, one, expected, at_most):
    gain = on_device(code, one).gain
    assert (gain.expected, gain.at_most) == approx((expected, at_most))


def test_the_gpu_cause_that_saves_most_comes_first_and_none_has_a_gain_without_a_ceiling():
    first, second = runs.kernels(on_gpu(accessing(sectors=32, wavefronts=20)))["k"].findings
    assert (first.code, first.gain.expected, second.gain.expected) == (
        "uncoalesced-access",
        approx(320 / 200),
        1,
    )
    assert on_device("uncoalesced-access", without(accessing(sectors=32, seconds=1), "dram")).gain is None
