"""Time in the maths library."""

import math
import re

from msgspec.structs import replace

from profroof.analysis.findings import libraries
from profroof.analysis.findings.evidence import TimedCode
from profroof.analysis.findings.modelled import ended, ranged
from profroof.analysis.findings.rule import (
    CLEAR,
    NEEDS_CPU_COUNTS,
    Outcome,
    Rule,
    Slowdown,
    Statement,
)
from profroof.analysis.findings.toolchain import ROUNDING
from profroof.data import units
from profroof.data.results.findings import Cause
from profroof.data.run import quantities
from profroof.data.run.modelled import BARS_VECTORS, Trait

RULE = Rule("library-calls", Cause, NEEDS_CPU_COUNTS)

_MATHS = re.compile(r"lib(m|mvec|imf|svml|quadmath|amdlibm)[-.].*")
# Those that glibc has for vectors. gcc does not use that of sincos.
_WITH_VECTOR_FORMS = re.compile(
    r"(a?(sin|cos|tan)h?|atan2|exp(2|10|m1)?|log(2|10|1p)?|pow|cbrt|erfc?|hypot)f?(32x?|64)?"
)
_SINGLE = re.compile(r"(?!erf$).*f(32)?")
# The name of a vector form tells its instruction set, of which `b` is SSE.
_VECTOR_FORM = re.compile(r"ZGV([b-e])[NM]\d+\w*?_(\w+)")
# A loop that calls the vector forms gains this share of the factor by which its width grows.
_GAIN_PER_LANE, _VECTOR_BYTES, _NARROW_BYTES = 0.75, 32, 16
# Of their time, what doing without most calls would save. That only ranks it: no trace tells whether one can.
_SAVINGS = 0.3, 0.7, 1.0
# Of a loop's iterations.
_USUAL_SHARE = 0.98


class MathsCalls(Slowdown, frozen=True):
    used: libraries.Used
    build: str | None
    """The change that gets the vector forms, or wider ones, if the loop allows them."""

    def statement(self) -> Statement:
        used, form = self.used, _VECTOR_FORM.fullmatch(self.used.entry)
        name = form[2] if form else used.entry
        times = (
            f", which one place calls {units.with_prefix(used.calls, '').strip()} times" if used.calls else ""
        )
        cheaper = "multiply for a whole power, " * name.startswith("pow")
        remedy = f"Call it less: {cheaper}hoist what does not change, or keep the results in a table."
        if self.build:
            which = "a wider vector form" if form else "its vector form"
            remedy = f"{self.build}, so that the loop calls {which}. {ROUNDING} Or call{remedy[4:]}"
        return Statement(
            f"It spends {units.percent(used.share)} of its time in the maths library, most of all in"
            f" {name}{times}.",
            remedy,
            {"library_seconds": used.seconds},
        )


def _fits_vectors(code: TimedCode, calls: float) -> bool:
    """Other branches become selects, but one round the call does not."""
    traits, least = (
        code.scope.parts(quantities.LOOP_TRAIT),
        code.scope.values.get(quantities.INSTRUCTIONS, 0.0) / 2,
    )
    barring = (BARS_VECTORS | {Trait.CONDITIONAL_STORE}) - {Trait.CALLS, Trait.NO_ARRAYS}
    if calls < _USUAL_SHARE * code.scope.values.get(quantities.ITERATIONS, math.inf):
        barring |= {Trait.CONDITIONS}
    is_open = traits.get(Trait.KNOWN, -1) >= least and all(traits.get(each, -1) < least for each in barring)
    return is_open and not code.callees and code.toolchain.compiled.build.compiler == "gcc"


@RULE.on(TimedCode, order=20)
def _check(code: TimedCode) -> Outcome:
    if not (used := libraries.used(code, lambda use, _: _MATHS.fullmatch(use.library))):
        return CLEAR
    has_vectors = _WITH_VECTOR_FORMS.fullmatch(used.entry) and _fits_vectors(code, used.calls or 0.0)
    is_narrow = (form := _VECTOR_FORM.fullmatch(used.entry)) and form[1] == "b"
    build = code.toolchain.for_vectors(fast_math=not is_narrow) if has_vectors or is_narrow else None
    if build:
        now = _NARROW_BYTES if is_narrow else 4 if _SINGLE.fullmatch(used.entry) else 8
        # The loop itself gets vectors too. One that does much else may not.
        own = min(code.account.code_seconds, used.seconds) * (not is_narrow)
        saving = replace(ranged(used.seconds + own, _GAIN_PER_LANE * _VECTOR_BYTES / now), is_by_flags=True)
    else:
        saving = replace(ended(code.whole_seconds, used.seconds, *_SAVINGS), is_promised=False)
    return MathsCalls(used, build, saving=saving, location=used.location, callees=used.callees)
