"""The time model alone, on scripted windows. Each expected figure is the arithmetic of
`support.windows.CORE`."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from support import needs_x86, runs
from support.windows import (
    BRANCH,
    CORE,
    FLAGS,
    FUNCTION,
    INDEX,
    POINTER,
    USUAL,
    Loop,
    X,
    Y,
    Z,
    arithmetic,
    array,
    at,
    load,
    scattered,
    store,
)

from profroof.collectors.isa.operation import Kind, Operation
from profroof.collectors.protocol import Control, Place
from profroof.collectors.timemodel import cores, native, rows, sharing, windows
from profroof.collectors.timemodel.layout import Event
from profroof.collectors.timemodel.trace import Block, Speed, Window
from profroof.data.machine import Core, Level

SUM = [load(X), arithmetic(Kind.ADD, Y, Y, X)]
SCALE = [load(X), arithmetic(Kind.MULTIPLY, X, X), store(X)]
CHASE = [load(POINTER, POINTER)]


def near(expected):
    return approx(expected, rel=0.06)


def one_array(turn):
    return [array(1, turn)]


def two_arrays(turn):
    return [array(1, turn), array(2, turn)]


def test_independent_instructions_go_at_the_width():
    loop = Loop([Operation(Kind.MOVE)] * 10)
    assert (loop.cycles, loop.parts()) == (near(12 / 4), {"core": near(3)})


def test_a_busy_sibling_halves_the_width_for_its_share_of_the_time():
    assert Loop([Operation(Kind.MOVE)] * 10).parts(0.5)["busy_host"] == near(0.5 * 3)


def test_a_unit_limits_its_own_kind():
    assert Loop([arithmetic(Kind.MULTIPLY, X)] * 10).cycles == near(10 / 2)


def test_a_sum_takes_the_latency_of_an_add_and_a_quarter_of_that_in_vectors():
    loop = Loop(SUM, one_array)
    assert loop.parts() == {"dependencies": near(2), "core": near(1)}
    assert (loop.traits, loop.after("unchained"), loop.after("vectors")) == (
        {"reduction"},
        near(1),
        near(3 / 4),
    )


def test_the_chains_of_short_rows_overlap():
    """As in a sparse product. Eight iterations and a new start are 33 instructions."""
    loop = Loop(SUM, one_array, trips=8, before=[Operation(Kind.MOVE, (), (Y,))])
    assert loop.parts() == {"core": near(33 / 4 / 8)}


def test_a_chain_through_memory_pays_for_the_forwarding():
    loop = Loop(
        [load(X), arithmetic(Kind.ADD, X, X), store(X)], lambda turn: [array(1, turn), array(1, turn + 1)]
    )
    assert (loop.cycles, loop.traits) == (near(6 + 3), {"recurrence"})
    assert loop.after("vectors") == loop.cycles


def test_vectors_keep_a_sum_that_was_in_memory_in_a_register():
    body = [load(X), load(Y), arithmetic(Kind.ADD, Y, Y, X), store(Y)]
    loop = Loop(body, lambda turn: [array(1, turn), array(2, 0), array(2, 0)])
    assert (loop.cycles, loop.after("vectors")) == (near(6 + 3), near(3 / 4))


def test_a_misprediction_costs_the_refill_after_its_branch_resolves():
    """That is after the load's 4 cycles, and one for the branch."""
    body = [load(POINTER), Operation(Kind.INTEGER, (POINTER,), (FLAGS,)), BRANCH]
    plain = Loop(body[:1], one_array, wrong=range(1600))
    assert plain.cycles == approx(15 + 2, abs=1.5)
    assert plain.parts()["branches"] == near(plain.cycles - 1)


@pytest.mark.parametrize(("level", "cycles"), [("L2", 14), ("L3", 50), ("DRAM", 300)])
def test_a_chase_takes_the_latency_of_its_level_and_no_prefetch_helps(level, cycles):
    loop = Loop(CHASE, lambda turn: [scattered(turn)], level=level)
    assert (loop.cycles, loop.after("prefetched")) == (near(cycles), near(cycles))
    assert "chase" in loop.traits


def test_independent_misses_overlap_as_far_as_the_reorder_buffer_reaches():
    """It holds 320 / 40 of them."""
    loop = Loop(
        [load(POINTER), *[Operation(Kind.MOVE)] * 37], lambda turn: [scattered(turn)], level="DRAM", turns=400
    )
    assert (loop.cycles, loop.after("prefetched")) == (near(300 / 8), near(20))
    assert max(loop.parts(), key=loop.parts().get) == "memory_latency"


def test_a_stream_takes_the_time_of_its_lines_and_of_their_write_backs():
    loop = Loop(SCALE, lambda turn: [array(1, turn, True), array(2, turn, True)], level="DRAM", turns=6000)
    assert loop.cycles == near((16 + 16 + 8) / 8)
    assert loop.after("vectors") == near(loop.cycles)
    assert loop.parts()["DRAM"] == near((16 + 16 + 8) / 8 - 5 / 4)


def test_a_walk_adds_its_latency_to_a_chase_and_shares_the_walkers_otherwise():
    def accesses(turn):
        return [scattered(turn, Event.MISSES | Event.WALK)]

    chase, gather = (Loop(body, accesses, level="L3") for body in (CHASE, [load(POINTER)]))
    assert (chase.parts()["tlb"], chase.after("huge_pages"), gather.cycles) == (
        near(40),
        near(50),
        near(40 / 4),
    )


def test_misses_in_one_set_queue_up_and_padding_ends_them():
    loop = Loop([load(POINTER)], lambda turn: [at(4096 * (turn % 16), Event.MISSES, age=16)])
    assert (loop.cycles, loop.after("padded"), loop.parts()["conflicts"]) == (near(10), near(1), near(9))


def test_packing_leaves_one_line_in_eight():
    loop = Loop([load(X)], lambda turn: [at(64 * turn, Event.MISSES)], level="DRAM", turns=4000)
    assert (loop.cycles, loop.after("packed")) == (near(16), near(2))


def test_only_a_divisor_that_comes_again_gets_a_reciprocal():
    same = Loop([load(X), arithmetic(Kind.DIVIDE, X, Y, X)], one_array)
    new = Loop([load(X), arithmetic(Kind.DIVIDE, X, X, Y)], one_array)
    assert (same.cycles, same.after("reciprocals"), new.after("reciprocals")) == (near(8), near(1), near(8))
    assert new.parts()["divider"] == near(7)


def test_only_a_product_with_one_use_is_fused():
    pair = [arithmetic(Kind.MULTIPLY, X, Z), arithmetic(Kind.ADD, Y, X, Z)]
    twice = Loop([*pair, arithmetic(Kind.ADD, Y, X, Z)] * 3)
    assert (Loop(pair * 7).cycles, Loop(pair * 7).after("fused")) == (near(16 / 4), near(7 / 2))
    assert twice.after("fused") == twice.cycles


def test_inlining_drops_calls_returns_and_saves():
    loop = Loop(
        [Operation(kind) for kind in (Kind.CALL, Kind.SAVE, Kind.SAVE, Kind.RETURN, *[Kind.MOVE] * 6)]
    )
    assert (loop.cycles, loop.after("inlined")) == (near(3), near(2))
    assert "calls" in loop.traits


def test_vectors_gain_their_lanes_and_nothing_in_a_loop_too_short_for_them():
    long, short = Loop(SCALE, two_arrays), Loop(SCALE, two_arrays, trips=3, before=[Operation(Kind.MOVE)])
    assert (long.traits, long.cycles / long.after("vectors")) == (set(), near(4))
    assert short.after("vectors") >= short.cycles


@pytest.mark.parametrize(
    ("body", "accesses", "traits"),
    [
        (SCALE, lambda turn: [array(1, turn + 1), array(1, turn)], set()),
        (SCALE, lambda turn: [array(1, turn), array(1, turn + 100)], set()),
        (SCALE, lambda turn: [array(1, turn), array(1, turn + 2)], {"recurrence"}),
        (SCALE, lambda turn: [array(1, 0), array(1, turn + 1)], set()),
        (SCALE, lambda turn: [array(1, 1500), array(1, turn)], {"carried_in_memory"}),
        (SCALE, lambda turn: [scattered(turn, 0), array(1, turn)], {"gather"}),
        (SCALE, lambda turn: [array(1, turn), scattered(turn, 0)], {"scatter"}),
        (SCALE, lambda turn: [array(1, 4 * turn), array(2, turn)], {"stride"}),
        (SUM, lambda turn: [array(1, 100 * turn)], {"stride", "columns", "reduction"}),
        ([*SUM, store(Y)], two_arrays, {"recurrence"}),
        ([*SUM, store(Y)], lambda turn: [array(1, turn), array(2, 0)], {"reduction", "sum_in_memory"}),
        ([load(X), arithmetic(Kind.FMA, Y, Y, X, Z)], one_array, {"reduction"}),
        ([load(X), arithmetic(Kind.FMA, Y, X, Y, Z)], one_array, {"recurrence"}),
        ([store(Y), load(X)], lambda turn: [array(1, turn), array(1, turn + 1)], {"carried_in_memory"}),
        ([store(X), load(X)], two_arrays, {"kept_element"}),
        ([store(X), load(Y), arithmetic(Kind.ADD, X, Y)], two_arrays, {"carried_value"}),
        (
            [load(POINTER), load(X, POINTER), arithmetic(Kind.ADD, X, X), store(X, POINTER)],
            lambda turn: [array(1, turn), array(2, 0), array(2, 0)],
            {"gather", "scatter", "recurrence", "collisions"},
        ),
        ([arithmetic(Kind.ADD, Y, Y, Z), store(Y)], one_array, {"reduction"}),
        ([load(POINTER), load(X, POINTER)], two_arrays, {"gather"}),
        (SCALE, lambda turn: [array(1, 9999 - turn), array(2, turn)], {"backwards"}),
        (
            SCALE,
            lambda turn: [array(1, 9000 - turn), array(1, 5802 + turn)],
            {"backwards", "carried_in_memory"},
        ),
        ([*[load(X)] * 5], lambda turn: [array(1, 5 * turn + each) for each in range(5)], set()),
        (
            [*[load(X)] * 6],
            lambda turn: [array(2, turn), *(array(1, 5 * turn + each) for each in range(5))],
            {"stride"},
        ),
        (
            [load(POINTER), Operation(Kind.INTEGER_DIVIDE, (INDEX, POINTER), (POINTER,))],
            one_array,
            {"serial_instruction"},
        ),
    ],
)
def test_what_bears_on_vectors_is_read_from_the_steps(body, accesses, traits):
    assert Loop(body, accesses).traits == traits


def test_arrays_are_too_many_to_check_from_nine_pairs_with_one_that_is_stored_to():
    def traits(loaded, gap=1 << 21):
        def accesses(turn):
            return [array(1, turn + gap * each) for each in range(loaded)] + [array(0, turn)]

        return Loop([*[load(X)] * loaded, store(X)], accesses).traits

    assert (traits(8), traits(9), traits(9, gap=1)) == (set(), {"many_arrays"}, set())


def test_gcc_keeps_an_fma_out_of_a_sum_of_products_but_for_vectors_of_64_bytes():
    loop = Loop([load(X), arithmetic(Kind.MULTIPLY, X, X), arithmetic(Kind.ADD, Y, Y, X)], one_array)
    assert (loop.cycles, loop.after("vectors"), loop.after("vectors", 64)) == (
        near(3),
        near(3 / 4),
        near(4 / 8),
    )
    assert loop.after("interleaved_vectors") < loop.after("vectors") / 2


def test_a_loop_across_two_lines_of_code_takes_the_front_end_twice():
    assert [Loop([Operation(Kind.MOVE)], start=each).cycles for each in (61, 62)] == [near(1), near(2)]


def test_a_store_that_a_test_of_the_data_could_skip_pays_for_its_mask_though_it_never_is():
    def vectors(masked_store, control):
        core = {"masked_store": masked_store}
        return Loop([*TEST, store(X)], two_arrays, control=control, core=core).after("vectors")

    guarded = {3: Control.GUARDED}
    assert (vectors(0, guarded), vectors(2, {})) == (near(6 / 4 / 4), near(6 / 4 / 4))
    assert vectors(2, guarded) == near(2 + 6 / 4 / 4)


def test_a_masked_store_takes_its_time_for_each_lane():
    masked = store(X)._replace(masked_lanes=4)
    assert Loop([masked], one_array, core={"masked_store": 2}).cycles == near(4 * 2 + 3 / 4)


def test_a_counter_behind_a_test_of_the_data_is_a_recurrence_unless_it_ends_the_loop():
    body = [*TEST, Operation(Kind.INTEGER_ADD, (POINTER,), (POINTER,)), store(X, POINTER)]
    assert "recurrence" in Loop(body, two_arrays, control={3: Control.GUARDED}).traits
    assert "recurrence" not in Loop(body, two_arrays, control={5: Control.GUARDED, 6: Control.EXIT}).traits


def test_an_exit_on_a_computed_number_is_early():
    body = [arithmetic(Kind.MULTIPLY, X, X), *TEST[1:]]
    assert "early_exit" in Loop(body, control={2: Control.EXIT}).traits - Loop(body).traits


def test_neither_an_outer_loop_nor_one_of_strided_stores_alone_gains_from_vectors():
    outer = Loop(SCALE, two_arrays, control=dict.fromkeys(range(5), Control.OUTER))
    sieve = Loop(
        [Operation(Kind.MOVE, (), (), (INDEX,), stores=True, accesses=1)], lambda turn: [array(1, 3 * turn)]
    )
    assert outer.traits == {"nests"} and [each.after("vectors") / each.cycles for each in (outer, sieve)] == [
        1,
        1,
    ]


def test_a_vector_waits_for_two_recent_stores_that_each_wrote_a_part_of_it():
    """Each row of 4 elements loads what the one before stored: the same elements, or shifted by one."""

    def cycles(shift):
        def accesses(turn):
            return [
                array(1 + turn // 4 % 2, turn % 4 + shift),
                array(2 - turn // 4 % 2, turn % 4),
            ]

        return Loop(SCALE, accesses, trips=4, before=[Operation(Kind.MOVE)]).after("vectors")

    assert (cycles(0), cycles(-1)) == (near((6 + 4) / 4), near((16 + 4) / 4))


def test_interleaved_vectors_leave_up_to_four_vectors_of_elements_scalar():
    """An iteration has five instructions, and entering the loop takes 17 slots."""
    loop = Loop(SCALE, two_arrays, trips=28, before=[Operation(Kind.MOVE)], turns=2800)
    assert loop.after("vectors") == approx((7 * 5 + 17) / 4 / 28, rel=0.1)
    assert loop.after("interleaved_vectors") == approx(((4 + 12) * 5 + 17) / 4 / 28, rel=0.1)


def test_a_loop_that_is_unrolled_four_times_needs_no_more_interleaving():
    def accesses(turn):
        return [array(each, 4 * turn + at) for at in range(4) for each in (1, 2)]

    loop = Loop(SCALE * 4, accesses, trips=12, before=[Operation(Kind.MOVE)], turns=600)
    assert loop.after("interleaved_vectors") == near(loop.after("vectors"))


def test_no_select_ends_the_misprediction_of_a_loops_end():
    loop = Loop([load(POINTER)], one_array, wrong=range(0, 1600, 2), control={2: Control.EXIT})
    assert loop.after("branchless") == loop.cycles > 15 / 2


TEST = [load(X), Operation(Kind.COMPARE, (X,), (FLAGS,)), BRANCH]


@pytest.mark.parametrize(
    ("role", "trait"), [(Control.EXIT, "early_exit"), (Control.ONE_WAY, "untried_branch")]
)
def test_only_a_branch_on_the_data_is_an_early_exit_or_untried(role, trait):
    on_data, on_counter = (Loop(TEST, one_array, control={each: role}).traits for each in (2, 4))
    assert (on_data, on_counter) == ({"conditions", trait}, {"conditions"})


def test_an_address_that_one_way_of_a_branch_sets_is_gathered():
    body = [Operation(Kind.MOVE, (INDEX,), (POINTER,)), load(X, POINTER)]
    assert Loop(body, one_array, control={0: Control.SKIPPED}).traits == {"gather"}
    assert Loop(body, one_array, control=dict.fromkeys((0, 1), Control.SKIPPED)).traits == set()


def test_an_iteration_begins_at_the_header_wherever_the_window_does():
    assert Loop([store(X), load(X)], two_arrays, control={1: Control.HEADER}).traits == set()


def test_regrouping_leaves_one_add_in_a_recurrence():
    loop = Loop([load(X), *[arithmetic(Kind.ADD, Y, Y, X)] * 4, store(Y)], two_arrays)
    assert (loop.cycles, loop.after("regrouped")) == (near(4 * 3), near(3))


def test_a_vector_that_straddles_lines_takes_its_port_twice():
    """Vectors of 32 bytes do so every second time. Two ports take them."""

    def cycles(shift):
        accesses = lambda turn: [array(each, turn % 400 + shift) for each in range(1, 9)]  # noqa: E731
        body = [Operation(Kind.MOVE, (), (X,), (INDEX,), True, accesses=1, vector_bytes=8)] * 8
        return Loop(body, accesses, trips=400, before=[Operation(Kind.MOVE)]).after("vectors")

    assert (cycles(0), cycles(1)) == (near(8 / 2 / 4), approx(1.5 * 8 / 2 / 4, rel=0.1))


def test_a_loop_that_goes_over_the_same_elements_again_is_no_walk_down_columns():
    def column(step):
        return Loop(
            SUM,
            lambda turn: [array(1, turn % 50 * 100 + turn // 50 * step)],
            trips=50,
            before=[Operation(Kind.MOVE)],
        )

    assert ("columns" in column(1).traits, column(0).traits & {"columns", "repeats"}) == (True, {"repeats"})


def window(accesses, **fields):
    rows = [each for access in accesses for each in ((0, 0, Event.BLOCK, 0), access)]
    return Window(np.array([tuple(map(int, each)) for each in rows], native.EVENT), **fields)


def test_the_lines_that_were_away_longest_come_from_furthest():
    """Of 100 executions in the run, half went beyond L2 and a fifth to DRAM."""
    block = Block(FUNCTION, Place("", 0), 100, (50, 20), list)
    (events,) = windows.with_levels([window([at(64 * age, Event.MISSES, age) for age in range(10)])], [block])
    assert (events["flags"][1::2] // Event.LEVEL).tolist() == [1] * 5 + [2] * 3 + [3] * 2


def test_windows_are_shared_out_by_time_and_the_late_ones_come_first():
    def of_block(number, progress):
        return Window(np.array([(0, number, Event.BLOCK, 0)], native.EVENT), progress=progress)

    offered = [of_block(number, progress) for number in (0, 1, 2) for progress in (0.01, *[1.0] * 40)]
    chosen = windows.chosen(offered, np.arange(3), np.array([0.9, 0.099, 0.001]))
    counts = np.bincount([each.events["number"][0] for each in chosen], minlength=3)
    assert counts[0] > 2 * counts[1] > 0 == counts[2] and {each.progress for each in chosen} == {1.0}


def test_a_line_is_shared_falsely_if_the_bytes_differ_and_only_while_both_threads_stay_on_it():
    def shared(offset, burst=0, uses=100):
        writer = window([at(640, Event.STORES)] * 100, thread=1)
        other = window([at(640 + offset)] * uses + [at(0)] * (100 - uses), thread=2, burst=burst)
        return tuple(sharing.shared_lines([writer, other]))

    assert (shared(8), shared(0)) == (([10], []), ([], [10]))
    assert shared(64) == shared(8, burst=1) == shared(8, uses=40) == ([], [])


def test_the_core_counts_as_shared_in_the_probes_that_issue_at_under_three_quarters_of_its_rate():
    def share(slow, count):
        return rows.shared_share(Speed(3e9, np.array([slow] * count + [8.0] * (100 - count))), 8)

    assert (share(5.9, 40), share(6.1, 40), share(4, 9), share(4, 100)) == (0.4, 0, 0, 1)


def test_a_cpu_with_no_entry_gets_the_usual_core_and_an_entry_keeps_what_it_does_not_name():
    zen = cores.of_cpu("AuthenticAMD", 0x1A, 2)
    assert (cores.of_cpu("Other", 1, 1), zen["width"], zen["units"]["serial"]) == (USUAL, 8, 1)
    assert {each.name.lower() for each in Kind} == USUAL["latencies"].keys()


def test_what_the_machine_measured_takes_the_place_of_the_table():
    """At 2 GHz. DRAM reads 20 GB/s, and a triad that moves four lines 30 GB/s."""
    core = Core(mispredicted_seconds=12e-9, far_walk_seconds=60e-9)
    machine = replace(runs.machine(), levels=[Level(level="DRAM", latency_seconds=90e-9)], core=core)
    found = cores.measured(CORE, machine, machine, 2e9)
    assert (found["latency"], found["refill"], found["walk"]) == (
        [14, 50, approx(180)],
        approx(24 - 6),
        approx(120),
    )
    assert (found["read"][2], found["write"][2], found["near_walk"]) == (approx(6.4), 0, 40)
    assert cores.measured(CORE, machine, runs.machine(2), 2e9)["read"] == found["read"]


@needs_x86
@pytest.mark.parametrize(
    ("code", "kind", "sources", "results", "more"),
    [
        ("f20f5804c7", Kind.ADD, 1, 1, {"loads": True, "vector_bytes": 8}),  # addsd xmm0, [rdi+8*rax]
        ("c5fc1107", Kind.MOVE, 1, 0, {"stores": True, "vector_bytes": 32}),  # vmovups [rdi], ymm0
        ("c4e2752e07", Kind.VECTOR, 2, 0, {"masked_lanes": 8}),  # vmaskmovps [rdi], ymm1, ymm0
        ("c4e2752d07", Kind.VECTOR, 1, 1, {"masked_lanes": 0}),  # vmaskmovpd ymm0, ymm1, [rdi]
        ("f2480f2ac0", Kind.CONVERT, 2, 1, {"converts_long": True}),  # cvtsi2sd xmm0, rax
        ("f20f2ac0", Kind.CONVERT, 2, 1, {"converts_long": False}),  # cvtsi2sd xmm0, eax
        ("31c0", Kind.MOVE, 0, 2, {}),  # xor eax, eax
        ("660fefc0", Kind.MOVE, 0, 1, {}),  # pxor xmm0, xmm0
        ("488d0437", Kind.INTEGER_ADD, 2, 1, {"addressing": ()}),  # lea rax, [rdi+rsi]
        ("53", Kind.SAVE, 1, 0, {"stores": True}),  # push rbx
        ("f0480107", Kind.ATOMIC, 1, 1, {"loads": True, "stores": True}),  # lock add [rdi], rax
        ("ffd0", Kind.CALL, 1, 0, {"is_indirect": True}),  # call rax
        ("f30f51c1", Kind.ROOT, 2, 1, {"element_bytes": 4}),  # sqrtss xmm0, xmm1
        ("66480f7ec0", Kind.TRANSFER, 1, 1, {}),  # movq rax, xmm0
        ("f3a4", Kind.STRING, 3, 3, {"accesses": 1}),  # rep movsb
    ],
)
def test_x86_instructions_in_neutral_terms(code, kind, sources, results, more):
    from profroof.collectors.isa.x86.operations import operation_of

    found = operation_of(bytes.fromhex(code))
    assert (found.kind, len(found.sources), len(found.results)) == (kind, sources, results)
    assert {name: getattr(found, name) for name in more} == more


@needs_x86
def test_an_fma_has_its_addend_first_and_a_divide_its_divisor():
    from profroof.collectors.isa.x86.operations import operation_of

    # Each on xmm0, xmm1 and xmm2: vfmadd132sd, vfmadd213sd, vfmadd231sd and vdivsd.
    found = [
        operation_of(bytes.fromhex(each)) for each in ("c4e2f199c2", "c4e2f1a9c2", "c4e2f1b9c2", "c5f35ec2")
    ]
    assert [each.sources[0] - each.results[0] for each in found] == [1, 2, 0, 2]


def test_lanes_outside_a_loops_own_code_come_with_a_count_to_divide_by():
    """A shuffle in a function that the loop seldom calls gets lanes too."""
    loop = Loop(SCALE, two_arrays, trips=28, before=[Operation(Kind.SHUFFLE)], turns=2800)
    (shape,) = loop.program.shapes.values()
    shape.unpacking.add(int(loop.program.operations["place"][-1]))
    outside = loop.program.with_lanes(32)[-1]
    assert (outside["lanes"], outside["together"], outside["elements"]) == (4, 1, 1)
