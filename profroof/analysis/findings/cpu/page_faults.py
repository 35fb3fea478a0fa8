"""Time in Linux, mapping pages at their first touch."""

from msgspec.structs import replace

from profroof.analysis.findings import libraries
from profroof.analysis.findings.evidence import TimedCode
from profroof.analysis.findings.modelled import ended
from profroof.analysis.findings.rule import (
    CLEAR,
    NEEDS_CPU_COUNTS,
    UNSAMPLED,
    Outcome,
    Rule,
    Slowdown,
    Statement,
)
from profroof.data import units
from profroof.data.results.findings import Cause
from profroof.data.run import quantities

RULE = Rule("page-faults", Cause, NEEDS_CPU_COUNTS)

# Of the faults' time, what is saved at least, usually and at most: if memory is used again, and by huge
# pages, which still have to be cleared. Memory that is used again may also stay in a cache.
_REUSE_SAVINGS, _HUGE_PAGE_SAVINGS = (0.5, 1.0, 1.5), (0.3, 0.7, 1.0)
# A fault that takes longer is also one of a virtual machine's host, which huge pages in the guest do not end.
_MOST_OWN_FAULT_SECONDS = 2e-6


class Faults(Slowdown, frozen=True):
    count: float
    seconds: float
    share: float
    refaults: bool

    def statement(self) -> Statement:
        doubt = (
            ""
            if self.saving.is_promised
            else " These are so slow that a VM's host may take most of their time."
        )
        return Statement(
            f"It takes {self.count:,.0f} page faults, and spends about {units.percent(self.share)} of its"
            f" time in Linux.{doubt}",
            "Allocate its arrays once and use them again."
            if self.refaults
            else "It is the first to touch that memory. Huge pages make the faults fewer: run it with"
            " GLIBC_TUNABLES=glibc.malloc.hugetlb=1.",
            {"page_faults": self.count, "page_fault_seconds": self.seconds},
        )


@RULE.on(TimedCode, order=10)
def _check(code: TimedCode) -> Outcome:
    timing, faulting = code.scope.timing, code.fault_seconds
    if timing and timing.samples is None:
        return UNSAMPLED
    if not faulting or code.program.trims:
        return CLEAR
    whole, refaults = code.whole_seconds, code.refaults
    mapping = libraries.used(code, libraries.maps)
    refaults = refaults or mapping is not None
    cost = faulting + (mapping.seconds if mapping else 0.0)
    saving = ended(whole, cost, *(_REUSE_SAVINGS if refaults else _HUGE_PAGE_SAVINGS))
    is_promised = refaults or code.host.fault_seconds <= _MOST_OWN_FAULT_SECONDS
    return Faults(
        code.scope.values[quantities.PAGE_FAULTS],
        faulting,
        cost / whole,
        refaults,
        saving=replace(saving, is_promised=is_promised),
        callees=mapping.callees if mapping else frozenset(),
    )
