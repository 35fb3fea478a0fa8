"""The causes in a loop or a function that has no trace: from its counts, its ceilings and its loop's code."""

from msgspec.structs import replace

from profroof.analysis.findings import breakdown, catalogue, remedies
from profroof.analysis.findings.breakdown import Breakdown, Causes
from profroof.analysis.findings.cpu import latency_bound, low_reuse, strided_access
from profroof.analysis.findings.evidence import CodeEvidence, UnreadCode
from profroof.analysis.findings.rule import LEAST_GAIN, NO_BENCHMARK, UNTIMED_CHAIN, UNTIMED_STALL
from profroof.analysis.roofline.costs import CHAIN, Costs
from profroof.analysis.roofline.demand import ratio
from profroof.data.machine import L1
from profroof.data.run import quantities

# A core has up to some 500 instructions under way. From this many in a loop's run, its chains overlap less.
_OVERLAPPING_INSTRUCTIONS = 2000


def of_code(costs: Costs, seconds: float | None, *, is_outer: bool, is_read: bool) -> Breakdown:
    """With no time, as if it ran at its ceilings. Unless it `is_read`, no chain or stride would be known."""
    scope = costs.scope
    # A chain that would take longer than the kernel does is none.
    if seconds and scope.timing and costs.chain_seconds > remedies.MOST_CHAIN_SHARE * scope.timing.seconds:
        costs = costs.without(*CHAIN)
    own = _judged(costs, seconds, is_outer)
    run_length = ratio(scope.values.get(quantities.INSTRUCTIONS), scope.calls) or 0.0
    if costs.chain_seconds and run_length < _OVERLAPPING_INSTRUCTIONS:
        # The chains of a short loop may overlap, so a cause must hold either way.
        overlapped = _judged(costs.without(*CHAIN), seconds, is_outer)
        unsure = own.named.keys() ^ overlapped.named.keys()
        causes = {rule: each for rule, each in overlapped.causes.items() if rule not in unsure}
        own = Breakdown(overlapped.seconds, causes, dict.fromkeys(unsure, UNTIMED_CHAIN) | own.unknown)
    if is_read:
        return own
    is_fast = seconds is not None and seconds < LEAST_GAIN * costs.throughput_seconds
    unread = breakdown.of_evidence(own.seconds, UnreadCode(costs=costs, is_fast=is_fast), scope.location)
    return own._replace(unknown=own.unknown | unread.unknown)


def in_traffic(causes: Causes) -> Causes:
    """Those that rest on the bytes of each level, which need no window. Only a model tells their gain."""
    rules = latency_bound.RULE, low_reuse.RULE, strided_access.RULE
    return {
        rule: replace(each, saving=replace(each.saving, is_promised=False))
        for rule, each in causes.items()
        if rule in rules
    }


def _judged(costs: Costs, seconds: float | None, is_outer: bool) -> Breakdown:
    whole = costs.seconds if seconds is None else seconds
    if not (costs.seconds and whole and L1 in costs.scope.level_bytes):
        return Breakdown(whole, {}, dict.fromkeys(catalogue.rules_for(CodeEvidence), NO_BENCHMARK))
    code = CodeEvidence(costs=costs, seconds=whole, is_timed=seconds is not None, is_outer_loop=is_outer)
    own = breakdown.of_evidence(whole, code, costs.scope.location)
    stalls = [
        rule for rule, each in own.causes.items() if isinstance(each, remedies.Stall) and seconds is None
    ]
    return own._replace(unknown=dict.fromkeys(stalls, UNTIMED_STALL) | own.unknown)
