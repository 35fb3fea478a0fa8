"""A comparison on both sides of each of its thresholds."""

import math
from dataclasses import replace

import pytest
from pytest import approx
from support import runs
from support.changed_runs import by_name, compare, make, streaming, with_rows
from support.evidence import FROM, UP_TO, sides

from profroof.analysis.compare import uncertainty


def change(before, after, **options):
    return by_name(compare(make(before), make(after), **options))["f"]


def scattered(seconds, deviation):
    return streaming("f", [seconds * math.exp(each) for each in (-deviation, 0, deviation)])


def time_moved(ratio, before=None, after=None):
    old, new = ({"instructions": each} if each else {} for each in (before, after))
    return change(streaming("f", 10, more=old), streaming("f", 10 * ratio, more=new)).changed == "time"


def test_ranking_takes_an_untested_time_to_move_by_1_1_and_that_of_unchanged_code_by_2_5():
    assert sides(time_moved, 1.1) == sides(lambda ratio: time_moved(ratio, 1e9, 1e9), 2.5) == FROM


def test_verdicts_take_code_to_be_unchanged_up_to_a_thousandth_of_its_instructions():
    assert sides(lambda share: time_moved(1.5, 1e9, (1 + share) * 1e9), 1e-3) == FROM


def test_ranking_allows_two_sampling_errors():
    def moved(errors):
        pair = (make(streaming("f", each)) for each in (10, 11 + errors * math.hypot(0.5, 0.5)))
        return by_name(compare(*(with_rows(each, "seconds", error=0.5) for each in pair)))["f"].changed

    assert sides(moved, 2) == FROM


def test_ranking_takes_a_count_to_move_from_1_per_cent():
    assert (
        sides(lambda share: change(streaming("f", 1), streaming("f", 1, (1 + share) * 1e8)).changed, 0.01)
        == FROM
    )


def message(criterion, before, after=None):
    return " ".join(compare(before, after or before, fail_on=[criterion]).gates[0].messages)


@pytest.mark.parametrize(
    ("criterion", "functions", "threshold"),
    [
        (
            "flops",
            lambda share: (streaming("big", 1, (1 - share) * 1e8), streaming("small", 1, share * 1e8)),
            0.01,
        ),
        ("time", lambda share: (streaming("big", [1 - share] * 3), streaming("small", [share] * 3)), 0.05),
        ("DRAM", lambda size: (streaming("small", 1, size / 24),), 1e6),
    ],
)
def test_regressions_are_watched_for_in_kernels_that_matter(criterion, functions, threshold):
    assert sides(lambda figure: "small" in message(criterion, make(*functions(figure))), threshold) == FROM


def uncertain(share):
    return with_rows(make(streaming("f", 1, (1 + share) * 1e8)), "bytes.DRAM", error=1e9)


def test_regressions_within_the_uncertainty_are_told_from_half_a_per_cent():
    assert (
        sides(lambda share: "could account" in message("DRAM", uncertain(0), uncertain(share)), 0.005) == FROM
    )


def test_verdicts_call_an_uncertain_count_the_same_up_to_3_per_cent():
    def is_same(share):
        return by_name(compare(uncertain(0), uncertain(-share)))["f"].levels["DRAM"].verdict == "same"

    assert sides(is_same, 0.03) == UP_TO


# Student's t is 2.776 at the 4 degrees of freedom of two times three repeats, and the drift is 2 deviations.
MARGIN_PER_DEVIATION = math.hypot(2.776 * math.sqrt(2 / 3), 2)


def test_verdicts_call_a_time_the_same_if_its_range_ends_within_1_1():
    def is_same(high):
        kernel = scattered(100, math.log(high) / MARGIN_PER_DEVIATION)
        return change(kernel, kernel).seconds.verdict == "same"

    assert sides(is_same, 1.1) == UP_TO


def test_uncertainty_of_a_time_is_welchs_interval_with_a_drift_of_at_least_3_per_cent():
    for deviation, margin in ((0.1, 0.1 * MARGIN_PER_DEVIATION), (0, 0.03)):
        seconds = change(scattered(100, deviation), scattered(300, deviation)).seconds
        assert math.log(seconds.ratio_high / 3) == approx(margin, rel=0.01) == math.log(3 / seconds.ratio_low)


def test_uncertainty_of_a_time_takes_three_repeats():
    verdicts = [
        change(*(streaming("f", [each] * count) for each in (1, 2))).seconds.verdict for count in (2, 3)
    ]
    assert verdicts == ["unknown", "higher"]


def assessed(run):
    return runs.analyze(run).runs[0].kernels[1]


def test_uncertainty_blames_the_host_for_up_to_25_deviations_and_a_factor_of_2_5():
    drifts = [uncertainty.most_drift([assessed(make(scattered(1, each)))]) for each in (0.01, 0.1)]
    assert drifts == approx([0.25, math.log(2.5)])


@pytest.mark.parametrize(
    ("origin", "of_flops", "of_bytes"),
    [("hardware", 0.005, 0.025), ("estimated", 0.05, 0.05), ("simulated", 0, 0.005)],
)
def test_uncertainty_of_a_count_goes_by_its_origin(origin, of_flops, of_bytes):
    """With threads, bytes get half a per cent more. Start-up moves 64 kB."""
    run = with_rows(with_rows(make(streaming("f", 1)), "flops", origin=origin), "bytes.DRAM", origin=origin)
    kernel = assessed(run)
    assert uncertainty.flops_error(kernel) == approx(of_flops * 3e8)
    errors = [uncertainty.bytes_error(kernel, "DRAM", has_threads) for has_threads in (False, True)]
    assert errors == approx([share * 24e8 + 64e3 for share in (of_bytes, of_bytes + 0.005)])


def test_runs_show_10_kernels_or_20_chosen_ones():
    before, after = (make(*(streaming(f"f{number}", each) for number in range(25))) for each in (1, 2))
    assert [len(compare(before, after, globs=globs).hot_kernels) for globs in ((), ["f*"])] == [10, 20]


def test_runs_show_a_changed_kernel_from_2_per_cent_of_the_time():
    def is_shown(share):
        crowd = [streaming(f"f{number}", (1 - share) * 10 / 8) for number in range(8)]
        small = streaming("small", share * 10)
        return by_name(compare(make(*crowd, small), make(*crowd, replace(small, seconds=share))))["small"].hot

    assert sides(is_shown, 0.02) == FROM


@pytest.mark.parametrize(("file", "error"), [("/program", 0), ("/usr/lib/ld-linux-x86-64.so.2", 64e3)])
def test_the_counted_bytes_of_an_installed_library_move_with_the_start(file, error):
    run = make(streaming("f", 10))
    run.scopes[1] = replace(run.scopes[1], object_file=file)
    (kernel,) = (each for each in runs.analyze(run).runs[0].kernels if each.name == "f")
    assert uncertainty.bytes_error(kernel, "L1", has_threads=False) == error
