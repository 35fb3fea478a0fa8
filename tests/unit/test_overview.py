"""The default report fits one screen and answers; `--kernel` has the depth."""

import re
from dataclasses import replace
from pathlib import Path

import msgspec.structs
import pytest
from support import ROOT, divided, needs_x86, runs
from support.in_process import call
from support.runs import TRIAD, Function

from profroof.analysis.report import overview
from profroof.data import source_text
from profroof.data.results.assessment import Explanation
from profroof.data.results.findings import Cause, Gain, Verdicts
from profroof.data.run import Scope
from profroof.render.view.report import ranking

SCALAR = Function("scalar", 0.2, {"fp64.64.add": 1e9, "fp64.64.mul": 1e9}, (1e8,) * 4)


def report(run, *options):
    return call("report", runs.save(run, f"run{len(list(Path().glob('run*')))}.json"), *options)


def shares(done):
    return [float(each) for each in re.findall(r"^ ?([\d.]+)%  ", done.out, re.M)]


def troubled():
    """Long names that differ late, several causes, every level, and more to say than there is room for."""
    kinds = [
        SCALAR,
        replace(SCALAR, flops={"fp64.64.div": 1e8}),
        replace(SCALAR, more={"uncounted.fsin": 1e9}),
        replace(TRIAD, seconds=0.2),
    ]
    name = "physics::solver::detail::Operator<double, Layout{}>::apply_to_every_element"
    run = runs.make(*(replace(kinds[at % 4], name=name.format(at)) for at in range(24)))
    notes = [f"Note {at} is long. " * 30 for at in range(6)]
    return replace(
        run, command=["./app", "x" * 300], passes=[replace(each, notes=notes) for each in run.passes]
    )


@pytest.mark.parametrize("options", [(), ("--levels", "L1,L2,L3,DRAM")])
def test_it_fits_40_lines_and_its_rows_add_up_and_differ(options):
    done = report(troubled(), *options)
    assert len(done.out.splitlines()) <= 40
    assert sum(shares(done)) == pytest.approx(100, abs=1)
    names = re.findall(r"^4.2%  (\S+(?: \S+)*)", done.out, re.M)
    assert len(set(names)) == len(names) >= 3
    assert "Note 5 is long." in report(troubled(), "--details").text


@pytest.mark.parametrize(
    "name", ["run.json", "run-v2.json", "gpu-run.json", "job.rank0.json", "job-v2.rank0.json"]
)
def test_stored_runs_of_every_kind(name):
    path = ROOT / "tests/fixtures/formats" / name
    done = call("report", path, "--levels", "L1,L2,DRAM")
    assert len(done.out.splitlines()) <= 40 and sum(shares(done)) == pytest.approx(
        100, abs=6 if "job" in name else 2
    )
    assert call("report", path, "--asm").status == 0


@pytest.mark.parametrize(("share", "is_bound"), [(0.61, True), (0.59, False)])
def test_only_a_kernel_near_its_roof_is_memory_bound(share, is_bound):
    assert ("memory-bound" in report(runs.make(replace(TRIAD, seconds=0.8 / share))).text) == is_bound


def names_of(run):
    return [each.name for each in runs.analyze(run).runs[0].overview.rows]


def test_a_function_with_one_loop_is_one_row_and_an_inlined_loop_is_its_own():
    run = divided.program()
    assert sorted(names_of(run)) == sorted(["work", "pow a.c:12", "flat", "pow a.c:21", "(waiting)"])
    scopes = [replace(each, name="inner a.c:10") if each.kind == "loop" else each for each in run.scopes]
    assert {"inner a.c:10", "work (outside loops)"} <= set(names_of(replace(run, scopes=scopes)))
    assert "loop" in runs.kernels(replace(run, scopes=scopes), globs=["inner:10"])["inner a.c:10"].kind


def test_a_librarys_function_whose_calls_have_rows_has_none_though_it_has_a_loop():
    run = divided.program()
    loop = replace(run.scopes[3], kind="loop", name="pow e.c:7", parent=3, source_file=divided.A_C)
    outside = replace(run.scopes[3], kind="outside_loops", name="pow (outside loops)", parent=3)
    counts = [divided.row(len(run.scopes) + at, "seconds", each, 0) for at, each in enumerate((0.1, 3.9))]
    run = replace(run, scopes=[*run.scopes, loop, outside], measurements=[*run.measurements, *counts])
    assert "pow" not in names_of(run) and sum(shares(report(run))) == pytest.approx(100, abs=1)


def with_cause(kernel, remedy, low, expected, high):
    unknown = dict.fromkeys(("program_expected", "program_low", "program_high", "program_at_most"))
    saved = kernel.time.seconds * (1 - 1 / expected)
    gain = Gain(expected=expected, low=low, high=high, at_most=99, seconds_saved=saved, **unknown)
    cause = Cause(code="no-fma", message="", remedy=remedy, gain=gain)
    return msgspec.structs.replace(kernel, verdicts=Verdicts(findings=(cause,)))


def test_a_shared_cause_is_told_once_with_the_gain_of_the_program():
    """Of 10 s, the flag saves 1 to 3 in the first and 1 to 2 in the second; the edit 1 in the third."""
    times = {"first": 4, "second": 4, "third": 2}
    (run,) = runs.analyze(
        runs.make(*(replace(TRIAD, name=name, seconds=each) for name, each in times.items()))
    ).runs
    program, first, second, third = run.kernels
    kernels = [with_cause(first, "flag", 4 / 3, 2, 4), with_cause(second, "flag", 4 / 3, 2, 2)]
    run = msgspec.structs.replace(run, kernels=[program, *kernels, with_cause(third, "edit", 2, 2, 2)])
    flag, edit = overview.of_run(run, run, "function", overlaps=False, is_chosen=False).advice
    assert [each.name for each in flag.kernels] == ["first", "second"]
    # At the ends of a range, the kernels take 1.4 times less or more.
    assert flag.gains == pytest.approx(((8 / 1.4 + 2) / (6 / 1.4 + 2), 10 / 6, (8 * 1.4 + 2) / (3 * 1.4 + 2)))
    assert edit.gains == pytest.approx([(8 + 2 * each) / (8 + each) for each in (1 / 1.4, 1, 1.4)])


def test_a_letter_of_the_bar_is_a_tenth_of_the_time():
    parts = {
        "core": 0.2,
        "divider": 0.1,
        "DRAM": 0.3,
        "tlb": 0.2,
        "operating_system": 0.2,
        "busy_host": 1,
        "unexplained": -0.1,
    }
    kernel = runs.analyze(runs.make(TRIAD)).runs[0].kernels[1]
    assert (
        ranking.bar(msgspec.structs.replace(kernel, explanation=Explanation(time_parts=parts)))
        == "CCCMMMMMSS"
    )


def test_a_doubt_that_moves_nothing_is_left_to_the_details():
    minor = replace(TRIAD, name="minor", seconds=[0.03, 0.05], flops={}, traffic=(1e8,) * 4)
    run = runs.make(replace(TRIAD, seconds=[32 / 30] * 2), minor)
    assert "noisy-timing" not in report(run).text and "noisy-timing" in report(run, "--details").text
    both = runs.make(*(replace(TRIAD, name=name, seconds=[1.1, 2]) for name in "ab"))
    assert report(both).text.count("noisy-timing") == 1


def with_source():
    text = "".join(f"statement({line});\n" for line in range(1, 30)).encode()
    Path("a.c").write_bytes(text)
    return replace(divided.program(), sources={divided.A_C: source_text.identified(text)})


def test_a_kernel_has_its_source_with_each_lines_figures():
    done = report(with_source(), "--kernel", "work")
    assert ["50%", "3.00G", "16.0G", "11", "statement(11);"] in done.rows
    assert ["25%", "3.00", "s", "1.00G", "4.00G", "12", "statement(12);"] in done.rows
    assert "build: gcc 12, c, -O2" in done.text and "At most" not in done.text
    loop = report(with_source(), "--kernel", "a.c:10")
    assert "statement(11);" in loop.text and "statement(5);" not in loop.text


def test_a_source_that_has_changed_is_not_shown():
    run = with_source()
    Path("a.c").write_text(Path("a.c").read_text().replace("statement", "different"))
    assert "different" not in report(run, "--kernel", "work").text


def test_a_footprint_has_its_error_and_an_array_its_share():
    run = divided.program()
    more = [
        replace(divided.row(1, "footprint_bytes", 8e6), error=4e6),
        *(
            divided.row(1, f"array_{name}", value, callee=6)
            for name, value in (("bytes.L1", 6e9), ("stride_bytes", 800), ("access_bytes", 8))
        ),
    ]
    run = replace(
        run, scopes=[*run.scopes, Scope(kind="array", name="weights")], measurements=run.measurements + more
    )
    text = report(run, "--kernel", "work").text
    assert "4.00 MB to 12.0 MB" in text and "weights 25% - every 800 B" in text


@needs_x86
@pytest.mark.parametrize(
    ("encodings", "on_chain"),
    [
        # movsd (%rdi),%xmm0; mulsd %xmm2,%xmm0; addsd %xmm0,%xmm1; add $8,%rdi
        (["f20f1007", "f20f59c2", "f20f58c8", "4883c708"], {2}),
        # movsd (%rdi),%xmm0; mulsd %xmm2,%xmm0; movsd %xmm0,(%rdi); add $8,%rdi
        (["f20f1007", "f20f59c2", "f20f1107", "4883c708"], set()),
        # The same, at an address that stays; dec %rcx
        (["f20f1007", "f20f59c2", "f20f1107", "48ffc9"], {0, 1, 2}),
        # add 8(%rdi),%rax; mov (%rdi),%rdi
        (["48034708", "488b3f"], {1}),
    ],
)
def test_the_critical_chain(encodings, on_chain):
    from profroof.collectors.isa.x86.dataflow import step
    from profroof.collectors.loops import chain

    assert chain.positions([step(bytes.fromhex(each), 0) for each in encodings]) == on_chain


@needs_x86
def test_instructions_have_the_chain_marked():
    run = divided.program()
    code = replace(run.code, functions=[replace(run.code.functions[0], extensions=[])])
    rows = report(replace(run, code=code), "--kernel", "work", "--asm").rows
    assert ["50%", "3.00G", "11", "11", "*", "addsd", "xmm0,[rdi]"] in rows
    assert ["25%", "1.00G", "5", "10", "push", "rax"] in rows
