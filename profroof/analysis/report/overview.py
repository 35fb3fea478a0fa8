"""Chooses the rows that add up to a run, and the changes that would gain most for all of it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from profroof.analysis.findings import ranges
from profroof.analysis.findings.ranges import Range
from profroof.analysis.report.selection import is_row
from profroof.analysis.roofline.position import GAP
from profroof.data.results.assessment import NO_CODE, Assessment, Location
from profroof.data.results.findings import Cause, Finding
from profroof.data.results.report import LEAST_SHOWN_SHARE, Advice, Overview, RunReport

# A loop with this share of the run, or of its function, could have a row of its own.
_NOTABLE_SHARE, _NOTABLE_SHARE_OF_FUNCTION = 0.02, 0.1
# With more of the time in native code of the user's own, its loops say more than the lines of Python.
_MOST_OWN_NATIVE_SHARE = 0.2
# From this share of what a function's cause would save, its loops tell it, each with its own remedy.
_LOOPS_SHARE_OF_SAVING = 0.8
# A smaller gain is lost in the noise of a run.
_LEAST_GAIN = 1.02
# A cause with no gain ranks as if it saved this share of its kernels' time.
_UNPROMISED_SHARE = 0.15
_IN_CALLEES = "library_seconds", "system_call_seconds"

_Found = tuple[Assessment, Finding]


def of_run(
    whole: RunReport, shown: RunReport, by: str | None, *, overlaps: bool, is_chosen: bool
) -> Overview:
    """`whole` has every kind of kernel, and `shown` those that were asked for. With callees, they overlap."""
    rows = [each for each in shown.kernels if each.kind != "program"]
    program = whole.program
    on_gpus = [each for each in rows if each.kind == "gpu"]
    is_ranked = bool(on_gpus or by == "region" or (program and program.has_sampled_parts))
    if on_gpus:
        rows = on_gpus
    elif is_chosen or not is_ranked:
        rows, is_ranked = shown.hot_kernels, False
    elif by == "line" and not _has_timed_code(rows):
        rows = sorted((each for each in rows if each.work.flops), key=lambda each: -(each.work.flops or 0))
        is_ranked = False
    elif by is None and not overlaps:
        levels = shown.kernels[0].levels
        rows = [each.at_levels(levels) if each.levels else each for each in _finest(whole, rows)]
    if not rows and shown.program:
        rows, is_ranked = [shown.program], False
    found = list(_of_rows(rows) if on_gpus or by == "region" or not is_ranked else _of_code(whole, rows))
    seconds = program.time.seconds if program else None
    advice = _ranked(whole, found, seconds or whole.gpu_seconds, overlaps or by == "region")
    return Overview(
        rows=rows,
        adds_up=is_ranked and not overlaps,
        advice=[_with_kin(each, rows) for each in advice],
    )


def _finest(run: RunReport, functions: Sequence[Assessment]) -> list[Assessment]:
    """Loops where a function holds several or one was inlined, a library at its calls, or Python's lines."""
    rows = [each for each in run.kernels if is_row(each, "loop") and each.kind != "program"]
    lines = [each for each in run.kernels if is_row(each, "line") and each.kind != "program"]
    if _has_timed_code(lines):
        own = _own_files(run)
        native = (each for each in rows if each.kind != "library_call" and each.location.source_file in own)
        if sum(each.time.time_share or 0 for each in native) <= _MOST_OWN_NATIVE_SHARE:
            return lines
    by_scope = {each.scope: each for each in functions}
    pieces: defaultdict[int | None, list[Assessment]] = defaultdict(list)
    for each in rows:
        pieces[each.parent if each.kind in ("loop", "outside_loops") else None].append(each)
    found = [by_scope.get(each.scope, each) for each in pieces.pop(None, [])]
    for scope, own_pieces in pieces.items():
        function = by_scope.get(scope)
        found += [function] if function and _stands_for(function, own_pieces) else own_pieces
    return sorted(found, key=lambda each: -(each.time.seconds or 0))


def _has_timed_code(rows: Sequence[Assessment]) -> bool:
    """A native run tells no line of Python its time."""
    return any(each.time.seconds for each in rows if each.kind not in NO_CODE)


def _own_files(run: RunReport) -> set[str]:
    code = run.context.code
    return {each.file for each in code.source_functions if each.is_own} if code else set()


def _stands_for(function: Assessment, pieces: Sequence[Assessment]) -> bool:
    """Not if a library's calls have rows for its time."""
    share = function.time.time_share or 0
    if sum(each.time.time_share or 0 for each in pieces) < share - LEAST_SHOWN_SHARE:
        return False
    least = max(min(_NOTABLE_SHARE, _NOTABLE_SHARE_OF_FUNCTION * share), LEAST_SHOWN_SHARE)
    loops = [each for each in pieces if each.kind == "loop" and (each.time.time_share or 0) > least]
    if any(each.location.library_file for each in loops):
        return False
    return len(loops) < 2 and all(each.name.startswith(f"{each.location.function} ") for each in loops)


def _causes(kernel: Assessment) -> list[Finding]:
    return [each for each in kernel.findings if isinstance(each, Cause) and each.code != GAP]


def _of_rows(rows: Sequence[Assessment]) -> Iterator[_Found]:
    return ((kernel, each) for kernel in rows if kernel.hot for each in _causes(kernel))


def _of_code(run: RunReport, rows: Sequence[Assessment]) -> Iterator[_Found]:
    """Each cause once, although a function has those of its loops too."""
    of_loops: defaultdict[tuple[int | None, str], list[_Found]] = defaultdict(list)
    for kernel in run.kernels:
        if kernel.kind in ("loop", "outside_loops") and not kernel.is_derived:
            for finding in (
                each for each in _causes(kernel) if _share(run, kernel, each) >= LEAST_SHOWN_SHARE
            ):
                of_loops[kernel.parent, finding.code].append((kernel, finding))
    is_script = any(
        each.kind == "line" and each.location.source_file not in _own_files(run) for each in rows[:2]
    )
    found: list[_Found] = []
    for kernel in (each for each in run.kernels if each.kind == "function" and not each.is_derived):
        for finding in _causes(kernel):
            loops = of_loops.pop((kernel.scope, finding.code), [])
            is_told = loops and sum(_saved(each) for _, each in loops) >= _LOOPS_SHARE_OF_SAVING * _saved(
                finding
            )
            found += loops if is_told else [(kernel, finding)]
    found += (each for loops in of_loops.values() for each in loops)
    for kernel, finding in found:
        if _share(run, kernel, finding) >= (LEAST_SHOWN_SHARE if finding.gain else _NOTABLE_SHARE):
            row, finding = _as_shown(kernel, finding, rows)
            # Nobody changes the interpreter.
            if row.kind == "line" or not is_script:
                yield row, finding


def _share(run: RunReport, kernel: Assessment, finding: Finding) -> float:
    """A function that does little but call can cost more than its own time."""
    whole = run.program.time.seconds if run.program else None
    seconds = max(_saved(finding), *(finding.evidence.get(each, 0.0) for each in _IN_CALLEES))
    return max(kernel.time.time_share or 0, seconds / whole if whole else 0)


def _saved(finding: Finding) -> float:
    return finding.gain.seconds_saved if finding.gain else 0.0


def _as_shown(kernel: Assessment, finding: Finding, rows: Sequence[Assessment]) -> _Found:
    """Under the row that stands for it, and for a library at the line that calls it."""
    function = kernel.parent or kernel.scope
    kin = [each for each in rows if (each.parent or each.scope) == function and each.kind not in NO_CODE]
    row = (
        next((each for each in kin if each.scope == kernel.scope), None)
        or next((each for each in kin if _place(each.location) == _place(finding)), None)
        or next((each for each in kin if each.kind != "loop" or kernel.kind == "function"), kernel)
    )
    is_call = row.is_derived and finding.source_file != row.location.source_file
    if (is_call or not finding.source_file) and row.location.source_file:
        finding = replace(finding, source_file=row.location.source_file, source_line=row.location.source_line)
    return row, finding


def _with_kin(advice: Advice, rows: Sequence[Assessment]) -> Advice:
    """A change is also for the lines and calls whose work its functions do, and for a call at its line."""
    finding, functions = advice.finding, {each.parent or each.scope for each in advice.kernels}
    kin = [
        row
        for row in rows
        if row.is_derived and (row.time.time_share or 0) >= _NOTABLE_SHARE and not advice.is_for(row)
        if (row.parent in functions and row.explanation.verdict == finding.code)
        or (row.kind == "library_call" and finding.source_file and _place(row.location) == _place(finding))
    ]
    return replace(advice, kernels=[*advice.kernels, *kin]) if advice.kernels else advice


def _place(holder: Location | Finding) -> tuple[str | None, int | None]:
    return holder.source_file, holder.source_line


def _ranked(run: RunReport, found: Sequence[_Found], seconds: float, overlaps: bool) -> list[Advice]:
    """The run's own causes that promise no gain come first, and then those that save most."""
    alike: defaultdict[tuple[str, str, bool], list[_Found]] = defaultdict(list)
    for kernel, finding in found:
        if finding not in run.findings:
            alike[finding.code, finding.remedy, bool(finding.gain)].append((kernel, finding))
    advice = [
        (_advice(each, seconds, overlaps), sum(_share(run, *one) for one in each)) for each in alike.values()
    ]
    of_run = [each for each in run.findings if isinstance(each, Cause)]
    advice += [(Advice(finding=each, kernels=[], gains=_gains([each], seconds)), 0.0) for each in of_run]
    advice.sort(key=lambda each: (bool(each[0].kernels or each[0].gains), -_worth(*each)))
    return [each for each, _ in advice if not each.gains or each.gains[1] >= _LEAST_GAIN]


def _worth(advice: Advice, share: float) -> float:
    """The share of the run that it should save, of kernels that take that one."""
    return 1 - 1 / advice.gains[1] if advice.gains else _UNPROMISED_SHARE * share


def _advice(found: Sequence[_Found], seconds: float, overlaps: bool) -> Advice:
    ranked = sorted(found, key=lambda each: (-_saved(each[1]), -(each[0].time.time_share or 0)))
    findings = [finding for _, finding in ranked]
    return Advice(
        finding=findings[0],
        kernels=list({id(kernel): kernel for kernel, _ in ranked}.values()),
        gains=_gains(findings[:1] if overlaps else findings, seconds),
    )


def _gains(findings: Sequence[Finding], seconds: float) -> Range | None:
    gains = [each.gain for each in findings if each.gain and each.gain.expected > 1]
    if not (gains and seconds):
        return None
    kernels = [
        (
            min(each.seconds_saved / (1 - 1 / each.expected) / seconds, 1.0),
            Range(each.low, each.expected, each.high),
        )
        for each in gains
    ]
    return ranges.of_program(kernels, is_by_flags=gains[0].is_by_flags, is_rough=gains[0].is_rough)
