"""Figures with callees. Which function calls which is in tests/programs/calls.c."""

import platform

import pytest
from support import PROGRAMS, kernels_of, line_of, needs_x86, recorded

SOURCE = PROGRAMS / "calls.c"
TURNS, ROUNDS = 500_000, 10


def shares(kernel):
    return {caller.name: caller.share for caller in kernel.callers}


@pytest.mark.parametrize(("compiler", "flags"), [("gcc", "-O2"), ("gcc", "-O1 -static"), ("clang", "-O0")])
def test_stacks_are_unwound_without_frame_pointers(build, compiler, flags):
    run = recorded(build(SOURCE, flags, compiler), TURNS, passes=["timing"])
    own, whole = kernels_of(run), kernels_of(run, with_callees=True)
    assert shares(own["shared"]).keys() == {"heavy", "light", "recursive"}
    assert sum(shares(own["shared"]).values()) > 0.9
    if platform.machine() == "x86_64":
        # The kernel's copy of a stack ends at a page that was never touched, as in the first of ten rounds.
        assert shares(own["undescribed"])["calls_assembly"] > 0.75
    assert "heavy" not in own or not own["heavy"].time_share > 0.1
    assert whole["heavy"].seconds == pytest.approx(
        shares(own["shared"])["heavy"] * own["shared"].seconds, rel=0.5
    )
    assert whole["main"].seconds > whole["shared"].seconds
    assert "_start" not in whole or not whole["_start"].time_share > 0.1  # A sample may meet it itself.


@needs_x86
def test_work_in_a_library_is_traced_to_the_loop_that_calls_it(build):
    run = recorded(build(SOURCE, "-O2 -g"), TURNS, passes=["timing", "trace"])
    own = kernels_of(run)
    assert shares(own["exp"])["exponentials"] > 0.9
    name = f"exponentials calls.c:{line_of(SOURCE, 'exp')}"
    assert kernels_of(run, by="loop")[name].flops == TURNS // 2 * ROUNDS
    for whole in (
        kernels_of(run, with_callees=True)["exponentials"],
        kernels_of(run, by="loop", with_callees=True)[name],
    ):
        assert whole.flops == pytest.approx(own["exponentials"].flops + own["exp"].flops, rel=0.1)
        assert whole.flops_origin == "estimated"


def test_a_team_of_threads_works_for_the_caller_of_its_first(build):
    run = recorded(build(SOURCE, "-O2 -fopenmp"), 40 * TURNS, "parallel", passes=["timing"])
    whole = kernels_of(run, with_callees=True)
    assert whole["main"].seconds > 0.8 * whole["exponentials"].seconds
