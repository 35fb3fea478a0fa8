"""Each warning about the figures, on both sides of each of its thresholds."""

from dataclasses import replace

import pytest
from support import runs
from support.changed_runs import with_rows
from support.evidence import FROM, UP_TO, WHOLE, finding, lacking, on_gpu, plus, sides, with_counters
from support.gpu_mock import launch, saxpy, without
from support.in_process import written
from support.runs import TRIAD, Function

from profroof.data.run import Pass

SMALL = Function("small", 1, {"fp64.256.fma": 1e6}, (1e3, 1e3, 1e3, 1e3))


def has(code, function, change=lambda run: run, name=None):
    return finding(change(runs.make(function)), name or function.name, code)


def more(function, **values):
    return replace(function, more=values)


def test_above_roof_from_105_per_cent_of_the_bound():
    """The triad's bound is 0.8 s, and that of saxpy 1.2 ms."""
    assert sides(lambda share: has("above-roof", replace(TRIAD, seconds=0.8 / share)), 1.05) == FROM
    name = saxpy()[0]
    assert (
        sides(lambda share: finding(on_gpu(saxpy(seconds=1.2e-3 / share)), name, "above-roof"), 1.05) == FROM
    )


def dram(size):
    return {"bytes.DRAM": size, "bytes.DRAM.write": size / 4}


@pytest.mark.parametrize(
    ("function", "counts", "threshold"),
    [
        (TRIAD, lambda ratio: {"flops": ratio * 2e9}, 1.1),
        (TRIAD, lambda ratio: dram(ratio * 32e9), 1.3),
        (SMALL, lambda excess: {"flops": 1e6 + excess}, 1e7),
        (replace(TRIAD, traffic=(24e9, 0, 0, 0)), lambda share: dram(share * 24e9), 0.02),
    ],
    ids=["FLOPs", "bytes", "least difference", "share of L1"],
)
def test_collectors_disagree(function, counts, threshold):
    def disagree(figure):
        return finding(with_counters(runs.make(function), **counts(figure)), WHOLE, "collectors-disagree")

    assert sides(disagree, threshold) == FROM


def test_incomplete_with_a_tenth_of_the_flops_under_no_roof():
    def mixed(share):
        return replace(TRIAD, flops={"fp80.80.add": share * 1e9, "fp64.256.fma": (1 - share) * 1e9})

    assert sides(lambda share: has("incomplete", mixed(share)), 0.1) == FROM


def test_near_capacity_from_a_range_of_a_quarter_of_the_traffic_and_16_mib():
    assert sides(lambda share: has("near-capacity", more(TRIAD, fade_bytes=share * 32e9)), 0.25) == FROM
    assert sides(lambda size: has("near-capacity", more(SMALL, fade_bytes=size)), 16 << 20) == FROM


def test_near_the_capacity_of_l2_too():
    in_l3 = replace(TRIAD, traffic=(24e9, 32e9, 32e9, 0), more={"range_bytes.L3": 16e9})
    assert has("near-capacity", in_l3).evidence == {"l3_bytes": 32e9, "l3_bytes_range": 16e9}


def test_the_error_of_bytes_holds_half_of_the_range_and_of_what_was_evaded():
    function = more(TRIAD, fade_bytes=4e9, evaded_bytes=2e9, **{"range_bytes.L3": 1e9})
    levels = runs.kernels(with_rows(runs.make(function), "bytes.DRAM", error=5e8))["triad"].levels
    assert [levels[each].bytes_error for each in ("L2", "L3", "DRAM")] == [None, 5e8, 3.5e9]
    assert levels["DRAM"].model_error == 3e9


@pytest.mark.parametrize(
    ("make", "threshold"),
    [
        (lambda share: runs.make(replace(TRIAD, seconds=[1 - share, 1, 1 + share])), 0.1),
        (lambda share: with_rows(runs.make(replace(TRIAD, seconds=1)), "seconds", error=share), 0.1),
        (lambda share: plus(runs.make(replace(TRIAD, seconds=1)), 0, 0, queued_seconds=share), 0.1),
        (lambda share: runs.make(replace(TRIAD, seconds=1, more={"counting_seconds": share})), 0.05),
    ],
    ids=["repeats", "sampling", "queueing", "counting"],
)
def test_noisy_timing(make, threshold):
    assert sides(lambda share: finding(make(share), "triad", "noisy-timing"), threshold) == FROM


def test_an_error_that_is_mostly_counting_is_told_as_that():
    def blames_counting(share):
        run = runs.make(replace(TRIAD, seconds=1, more={"counting_seconds": 0.6 * share}))
        return "--rerun" in finding(with_rows(run, "seconds", error=0.6), "triad", "noisy-timing").remedy

    assert sides(blames_counting, 0.5) == FROM


@pytest.mark.parametrize(
    ("traffic", "error"),
    [((24e9, 0, 0, 32e9), 0.03 * 32e9), ((24e9, 0, 0, 0), 0.01 * 24e9), ((8, 0, 0, 0), 1e6)],
    ids=["of the level's bytes", "of the L1 bytes", "least"],
)
def test_rough_sample(traffic, error):
    run = runs.make(replace(TRIAD, traffic=traffic))
    assert (
        sides(lambda size: finding(with_rows(run, "bytes.DRAM", error=size), "triad", "rough-sample"), error)
        == FROM
    )


def test_too_short_under_10_samples_or_with_none_under_10_ms():
    run = runs.make(TRIAD)
    assert (
        sides(lambda count: finding(with_rows(run, "samples", value=count), "triad", "too-short"), 10)
        == UP_TO
    )
    run = lacking(run, "samples")
    assert (
        sides(lambda time: finding(with_rows(run, "seconds", value=time), "triad", "too-short"), 0.01)
        == UP_TO
    )


def test_too_short_visits_under_2_us_and_launches_under_20_us():
    def in_region(seconds):
        run = runs.make(replace(TRIAD, seconds=1, more={"calls": 1 / seconds}))
        run.scopes[1] = replace(run.scopes[1], kind="region")
        return finding(run, "triad", "too-short", by="region")

    assert sides(in_region, 2e-6) == UP_TO
    assert sides(lambda time: finding(on_gpu(launch("k", time, dram=1e3)), "k", "too-short"), 20e-6) == UP_TO


def recounted(run, flops):
    """Takes them by scope."""
    run = replace(run, passes=[*run.passes, Pass(collector="trace", exit_status=0, complete=True)])
    for scope, count in enumerate(flops):
        run = plus(run, 2, scope, "counted", flops=count)
    return run


def test_work_varies_from_1_per_cent_of_the_flops_or_5_of_the_instructions():
    run = runs.make(TRIAD)
    assert (
        sides(lambda share: finding(recounted(run, [(1 - share) * 2e9] * 2), "triad", "work-varies"), 0.01)
        == FROM
    )

    def with_instructions(share):
        return with_counters(with_counters(run, instructions=1e9), instructions=(1 - share) * 1e9)

    assert sides(lambda share: finding(with_instructions(share), "triad", "work-varies"), 0.05) == FROM


def test_work_varies_for_the_program_if_it_does_in_5_per_cent_of_the_time():
    def varies(share):
        run = runs.make(replace(TRIAD, seconds=1 - share), replace(SMALL, seconds=share))
        return finding(recounted(run, [2.002e9, 2e9, 2e6]), WHOLE, "work-varies")

    assert sides(varies, 0.05) == FROM


def test_gpu_kernels_have_a_bound_with_unknown_flops_only_if_one_resource_is_70_per_cent_busy():
    def limit(share):
        one = without(launch("k", 1e-3, ffma=1e6, dram=share * 1e9), "dfma")
        return runs.kernels(on_gpu(one))["k"].limit

    assert sides(limit, 0.7) == FROM


def beside_model(function, dram_bytes, code, tolerance):
    model = written("model.toml", f"[kernels.{function.name}]\nbytes.DRAM = {dram_bytes}")
    return finding(runs.make(function), function.name, code, model=model, tolerance=tolerance)


def test_model_gaps_allow_1_per_cent_of_the_l1_bytes_for_a_models_0():
    def has_gap(share):
        return beside_model(replace(TRIAD, traffic=(24e9, 0, 0, share * 24e9)), 0, "model-bytes-gap", "10%")

    assert sides(has_gap, 0.01) == FROM


def test_model_gaps_are_explained_to_within_3_per_cent_however_small_the_tolerance():
    """Of the triad's 32 GB, 8 are lines that it only stores to."""
    assert sides(lambda miss: beside_model(TRIAD, 24e9 / (1 + miss), "write-allocate", "0.1%"), 0.03) == UP_TO
