"""Gives each loop, function and region its causes, the parts of its time, and its verdict.

Causes in the code come from the time model or, in a run with no trace, from the counts. The others come from
the samples. A function has the causes of its loops, and a region those of the functions that ran in it.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from msgspec.structs import replace

from profroof.analysis.findings import breakdown, catalogue, composed, from_counts, verdict, walks
from profroof.analysis.findings.breakdown import Breakdown, Causes
from profroof.analysis.findings.caveats.too_short import MIN_SECONDS
from profroof.analysis.findings.composed import Members
from profroof.analysis.findings.evidence import (
    CodeEvidence,
    Conditions,
    CpuEvidence,
    LoopSequence,
    ProgramFacts,
    TimedCode,
)
from profroof.analysis.findings.modelled import ModelledCode
from profroof.analysis.findings.rule import (
    CLEAR,
    LEAST_SAVED_SHARE,
    NO_TRACE,
    NO_WINDOW,
    UNSAMPLED,
    UNSEEN_PART,
    Judgement,
    Outcome,
    Unknown,
)
from profroof.analysis.findings.toolchain import Toolchain
from profroof.analysis.profile.calls import is_installed
from profroof.analysis.roofline import time_parts
from profroof.analysis.roofline.costs import Costs
from profroof.analysis.roofline.time_parts import Host, TimeAccount
from profroof.data.machine import L1
from profroof.data.results.assessment import COMPUTE, UNKNOWN, Estimate, Explanation
from profroof.data.run import STUBS, quantities
from profroof.data.run.modelled import Part

_LEAST_RUNNING_SHARE = 0.01
# From this share of a function, its loops give its causes.
_LOOPS_SHARE = 0.5
# Stands for the time of a caller that no sample met.
_NO_SECONDS = 1e-9


class Diagnosis(NamedTuple):
    judgements: list[Judgement]
    """The likeliest cause comes first."""
    estimate: Estimate | None = None
    explanation: Explanation | None = None
    """None where there is no model of its time."""
    account: TimeAccount | None = None


class CauseFinder:
    def __init__(self, conditions: Conditions, evidence: Callable[[int], CpuEvidence]) -> None:
        """`evidence` is by the index of the scope, without its callees."""
        self._conditions, self._evidence, self._profile = conditions, cache(evidence), conditions.profile
        profile, scopes = self._profile, self._profile.run.scopes
        self._counted_rules = catalogue.rules_for(CodeEvidence)
        self._in_code = list(dict.fromkeys([*self._counted_rules, *catalogue.rules_for(ModelledCode)]))
        self._in_timing = catalogue.rules_for(TimedCode)
        self._modelled = profile.having(*(f"{quantities.MODELLED_SECONDS}.{part}" for part in Part))
        self._with_code = profile.having(*quantities.OF_LOOP_CODE)
        self._read = self._with_code | {scopes[each].parent for each in self._with_code}
        self._parts: defaultdict[int | None, list[int]] = defaultdict(list)
        for index in (*profile.indexes("loop"), *profile.indexes("outside_loops")):
            self._parts[scopes[index].parent].append(index)
        self._account, self._timed = cache(self._find_account), cache(self._of_timed)
        self._all_unknown = cache(self._unknowns)

    def diagnose(self, index: int, kernel: CpuEvidence) -> Diagnosis:
        """`kernel` may have its callees."""
        if kernel.scope.kind == "program":
            return Diagnosis([])
        is_composed = composed.is_composed(self._profile, index)
        if not (is_composed or self._seconds(index) or self._has_code_evidence(index)):
            untimed = UNSAMPLED if kernel.scope.timing else kernel.no_timing
            in_code = NO_WINDOW if self._modelled and kernel.bound else kernel.no_ceiling
            return Diagnosis(self._all_unknown(in_code, untimed))
        seconds = self._seconds_of(kernel)
        members = Members(self._profile, self._evidence, index, seconds) if is_composed else None
        judgements = self._judged(index, members, seconds if members else self._seconds(index))
        account = members.account(seconds, self._host) if members and seconds else None
        account = account if members else self._account(index)
        models = [
            share * sum(time_parts.modelled(self._evidence(each).scope).values())
            for each, share in (members.shares if members else {index: 1.0}).items()
        ]
        model = account.model_seconds if account else sum(models)
        estimate = Estimate(
            estimated_seconds=model or None, estimate_error=model / seconds - 1 if model and seconds else None
        )
        return Diagnosis(judgements, estimate, self._explained(index, kernel, judgements, account), account)

    def _unknowns(self, in_code: Unknown, in_timing: Unknown) -> list[Judgement]:
        return [
            *((rule, in_code) for rule in self._in_code),
            *((rule, in_timing) for rule in self._in_timing if rule not in self._in_code),
        ]

    def _judged(self, index: int, members: Members | None, seconds: float | None) -> list[Judgement]:
        found: list[Judgement] = []
        left, in_timing = self._in_code, [rule for rule in self._in_timing if rule not in self._in_code]
        if seconds:
            parts = (
                members.timed(seconds, self._if_timed, [*left, *in_timing]) if members else self._timed(index)
            )
            values, program = self._evidence(index).scope.values, self._conditions.program_seconds
            whole = max(parts.seconds, values.get(quantities.with_callees(quantities.SECONDS), 0.0))
            found += [(rule, each.with_gain(whole, program)) for rule, each in parts.named.items()]
            # Where a part has no time to tell, its counts may; but they do not overrule a veto.
            left = [
                rule for rule in left if parts.unknown.get(rule) is UNSEEN_PART and rule not in parts.named
            ]
            found += [
                (rule, parts.unknown.get(rule, CLEAR))
                for rule in (*self._in_code, *in_timing)
                if rule not in left
            ]
        else:
            found += [(rule, UNSAMPLED) for rule in in_timing]
        if left:
            parts = members.untimed(self._untimed, self._in_code) if members else self._untimed(index)
            found += [(rule, each) for rule, each in parts.named.items() if rule in left]
            found += [(rule, parts.unknown.get(rule, CLEAR)) for rule in left]
        return found

    def _explained(
        self, index: int, kernel: CpuEvidence, judgements: Sequence[Judgement], account: TimeAccount | None
    ) -> Explanation | None:
        parts = account.parts if account and (account.model_seconds or self._modelled) else None
        if code := next((rule.code for rule, each in judgements if _is_found(each)), None):
            return Explanation(verdict=code, time_parts=parts)
        if account and (charged := self._charged(index)):
            return replace(charged, time_parts=parts)
        if not (account and parts):
            return None
        in_linux = parts.get(time_parts.OPERATING_SYSTEM, 0.0) > account.seconds / 2
        if account.fits(verdict.HEALTHY_FIT) or in_linux:
            return replace(verdict.of_parts(parts, kernel.scope), time_parts=parts)
        reason = verdict.misfit(account) if account.model_seconds else NO_WINDOW
        return Explanation(verdict=UNKNOWN, verdict_reason=reason.reason, time_parts=parts)

    def _charged(self, index: int) -> Explanation | None:
        """The time of a library's function, or of a small one, is a finding of the function that calls it."""
        scopes, calls = self._profile.run.scopes, self._profile.calls
        function = index if scopes[index].kind == "function" else scopes[index].parent or 0
        for caller in sorted({*calls.users.get(function, ()), *self._profile.direct_callers(function)}):
            for rule, cause in (
                self._timed(caller).named.items() if self._seconds(caller, with_calls=True) else ()
            ):
                if function in cause.callees:
                    return Explanation(
                        verdict=rule.code,
                        verdict_reason=f"That is a finding of its caller, {scopes[caller].name}.",
                    )
        return None

    @cached_property
    def _host(self) -> Host:
        profile = self._profile
        faults, seconds = (
            sum(
                value
                for at, value in profile.by_scope(name, profile.timed_passes).items()
                if profile.run.scopes[at].kind == "function"
            )
            for name in (quantities.PAGE_FAULTS, quantities.PAGE_FAULT_SECONDS)
        )
        return Host(
            max(1 - self._conditions.queued_share, _LEAST_RUNNING_SHARE), seconds / faults if faults else 0.0
        )

    @cached_property
    def _facts(self) -> ProgramFacts:
        return ProgramFacts.of(
            self._profile, self._conditions.program_seconds, has_trace=bool(self._modelled)
        )

    def _seconds_of(self, kernel: CpuEvidence) -> float | None:
        """None if it has none, is too short to tell, or ran on other caches or another machine."""
        return kernel.seconds if self._conditions.is_as_timed and kernel.timing else None

    def _seconds(self, index: int, *, with_calls: bool = False) -> float | None:
        """A function that does little but call has few samples of its own."""
        kernel = self._evidence(index)
        if (seconds := self._seconds_of(kernel)) or not (
            self._conditions.is_as_timed and self._conditions.times_are_whole
        ):
            return seconds
        in_libraries = sum(each.seconds for each in self._profile.calls.uses.get(index, ()))
        has_calls = in_libraries >= MIN_SECONDS or (with_calls and self._profile.direct_callees(index))
        return (kernel.seconds or _NO_SECONDS) if has_calls else None

    def _has_code_evidence(self, index: int) -> bool:
        """One that is over in a moment has no ceiling, but its loops may have been read."""
        if self._modelled:
            return index in self._modelled or not self._modelled.isdisjoint(self._parts.get(index, ()))
        return self._has_counts(index)

    def _has_counts(self, index: int) -> bool:
        kernel = self._evidence(index)
        is_read = (
            index in self._read
            and kernel.bound
            and kernel.scope.flops
            and kernel.scope.flops.origin == "counted"
        )
        return bool(kernel.matched or is_read) and not kernel.scope.is_mostly_system_calls

    def _find_account(self, index: int) -> TimeAccount | None:
        kernel = self._evidence(index)
        seconds = self._seconds_of(kernel)
        return (
            time_parts.account(kernel.scope, seconds, kernel.timing.error, self._host)
            if seconds and kernel.timing
            else None
        )

    def _toolchain(self, index: int) -> Toolchain:
        return Toolchain(
            self._profile.calls.compiled(index), is_installed(self._profile.run.scopes[index].object_file)
        )

    def _if_timed(self, index: int) -> Breakdown | None:
        return self._timed(index) if self._seconds(index) else None

    def _of_timed(self, index: int) -> Breakdown:
        """Its seconds have those of the libraries that it calls."""
        kernel, profile = self._evidence(index), self._profile
        scope, account = kernel.scope, self._account(index)
        seconds = account.seconds if account else kernel.seconds or 0.0
        timed = TimedCode(
            scope=scope,
            account=account or TimeAccount(seconds=seconds, parts={}),
            host=self._host,
            program=self._facts,
            toolchain=self._toolchain(index),
            uses=[(each, self._evidence(each.callee).scope) for each in profile.calls.uses.get(index, ())],
            callees=[
                (each, share, self._evidence(each).scope)
                for each, share in profile.direct_callees(index).items()
                if each in self._modelled and self._is_users(each)
            ],
        )
        own = breakdown.of_evidence(timed.whole_seconds, timed, scope.location)
        _, causes, unknown = (
            self._in_its_code(index, account) if account else self._unknown(seconds, UNSEEN_PART)
        )
        if account is None and seconds < LEAST_SAVED_SHARE * timed.whole_seconds:
            unknown = {}
        return Breakdown(timed.whole_seconds, breakdown.added([own.causes, causes]), own.unknown | unknown)

    def _is_users(self, function: int) -> bool:
        scope = self._profile.run.scopes[function]
        return not is_installed(scope.object_file) and scope.name != STUBS

    def _unknown(self, seconds: float, why: Unknown) -> Breakdown:
        return Breakdown(seconds, {}, dict.fromkeys(self._in_code, why))

    def _in_its_code(self, index: int, account: TimeAccount) -> Breakdown:
        kernel, seconds = self._evidence(index), account.seconds
        if kernel.scope.is_mostly_system_calls:
            return Breakdown(seconds, {}, {})
        if not (self._modelled or self._has_counts(index)):
            return self._unknown(seconds, kernel.no_ceiling)
        parts = self._parts.get(index, [])
        if self._modelled:
            if not parts:
                return self._of_model(index, account)
            whole = breakdown.joined(seconds, (self._of_part(each, account) for each in parts))
            return whole._replace(
                causes=breakdown.added([whole.causes, self._of_sequence(index, account.code_seconds)])
            )
        loops = [each for each in self._loops(index) if self._account(each)]
        if sum(self._seconds(each) or 0 for each in loops) > _LOOPS_SHARE * seconds:
            whole = breakdown.joined(seconds, (self._of_part(each, account) for each in loops))
            whole = whole._replace(
                causes=breakdown.added([whole.causes, self._of_sequence(index, account.code_seconds)])
            )
        else:
            loops, whole = [], self._of_timed_counts(index, account)
        unseen = (self._evidence(each).scope.timing for each in self._loops(index) if each not in loops)
        if sum(each.seconds for each in unseen if each) >= LEAST_SAVED_SHARE * seconds:
            whole = whole._replace(unknown=whole.unknown | dict.fromkeys(self._counted_rules, UNSEEN_PART))
        return whole._replace(seconds=seconds)

    def _of_part(self, index: int, function: TimeAccount) -> Breakdown:
        """One with too few samples of its own is taken to fit the model as its function does."""
        if account := self._account(index):
            return self._in_its_code(index, account)
        scope = self._evidence(index).scope
        model = sum(time_parts.modelled(scope).values())
        if not (model and function.model_seconds):
            return self._unknown(scope.timing.seconds if scope.timing else 0.0, NO_WINDOW)
        seconds = function.code_seconds * model / function.model_seconds
        return self._of_model(index, replace(function, seconds=seconds, code_seconds=seconds))

    def _of_model(self, index: int, account: TimeAccount | None) -> Breakdown:
        kernel = self._evidence(index)
        scope, demand = kernel.scope, kernel.demand.parts
        model = sum(time_parts.modelled(scope).values())
        if account and not account.fits(verdict.CAUSE_FIT):
            return self._of_traffic(index, account, verdict.misfit(account) if model else NO_WINDOW)
        if not model:
            return self._unknown(0.0, NO_WINDOW)
        code = ModelledCode(
            scope=scope,
            seconds=account.code_seconds if account else model,
            is_timed=account is not None,
            toolchain=self._toolchain(index),
            machine=kernel.benchmarks.machine if kernel.benchmarks else None,
            bound_seconds=kernel.demand.seconds,
            core_bound_seconds=max(demand.get(COMPUTE, 0.0), demand.get(L1, 0.0)),
        )
        found = breakdown.of_evidence(account.seconds if account else model, code, scope.location)
        # What is said of the instructions of a build with no optimisation would not hold after it.
        if any(each.overrules for each in found.named.values()):
            return found._replace(
                causes={rule: each for rule, each in found.causes.items() if each.overrules}
            )
        if account and not found.named and walks.hides_stride(code):
            return found._replace(causes=found.causes | self._of_traffic(index, account, NO_WINDOW).causes)
        return found

    def _of_traffic(self, index: int, account: TimeAccount, why: Unknown) -> Breakdown:
        """Code that waits for memory runs few instructions, so windows may miss it. Its counts remain."""
        unknown = self._unknown(account.seconds, why)
        if not self._has_counts(index) or self._toolchain(index).is_installed:
            return unknown
        return unknown._replace(causes=from_counts.in_traffic(self._of_timed_counts(index, account).causes))

    def _of_timed_counts(self, index: int, account: TimeAccount) -> Breakdown:
        running = self._host.running_share
        return self._of_counts(index, account.code_seconds * running).scaled(1 / running)

    def _untimed(self, index: int) -> Breakdown:
        """As if it took the model's time or, with no trace, that of its ceilings."""
        kernel = self._evidence(index)
        if not self._has_code_evidence(index):
            return self._unknown(0.0, NO_WINDOW if self._modelled else kernel.no_ceiling)
        parts = self._parts.get(index, []) if self._modelled else self._loops(index)
        whole, *own = (
            self._evidence(each).scope.values.get(quantities.INSTRUCTIONS, 0.0) for each in (index, *parts)
        )
        if not parts or (not self._modelled and sum(own) < _LOOPS_SHARE * whole):
            return self._of_model(index, None) if self._modelled else self._of_counts(index, None)
        found = list(map(self._untimed, parts))
        seconds = max(
            sum(each.seconds for each in found), 0.0 if self._modelled else self._costs(index).seconds
        )
        # A part that the windows missed weighs as its instructions do.
        found = [
            each._replace(seconds=each.seconds or seconds * count / whole)
            for each, count in zip(found, own, strict=True)
        ]
        joined = breakdown.joined(seconds, found)
        return joined._replace(causes=breakdown.added([joined.causes, self._of_sequence(index, seconds)]))

    def _costs(self, index: int) -> Costs:
        kernel = self._evidence(index)
        assert kernel.benchmarks
        return Costs.of(kernel.scope, kernel.benchmarks)

    def _loops(self, function: int | None) -> list[int]:
        scopes = self._profile.run.scopes
        return [
            each
            for each in self._parts.get(function, ())
            if scopes[each].kind == "loop" and self._has_counts(each)
        ]

    def _of_counts(self, index: int, seconds: float | None) -> Breakdown:
        scope = self._evidence(index).scope
        # Only innermost loops have their code read; and a library's only if it computes or takes long.
        siblings = self._with_code.intersection(self._loops(scope.parent)) if scope.kind == "loop" else set()
        file, computes = scope.location.object_file or "", bool(scope.flops and scope.flops.value)
        is_read = (
            scope.kind == "loop"
            or index in self._parts
            or (file.startswith("/") and (computes or ".so" not in os.path.basename(file)))
        )
        own = from_counts.of_code(
            self._costs(index),
            seconds,
            is_outer=bool(siblings) and index not in siblings,
            is_read=is_read and bool(self._with_code) and scope.kind != "region",
        )
        untraced = {rule: NO_TRACE for rule in self._in_code if rule not in self._counted_rules}
        return own._replace(unknown=own.unknown | untraced)

    def _of_sequence(self, function: int, seconds: float) -> Causes:
        kernel, loops = (
            self._evidence(function),
            [self._evidence(each).scope for each in self._loops(function)],
        )
        if len(loops) < 2 or not kernel.bound or self._toolchain(function).is_installed:
            return {}
        sequence = LoopSequence(costs=self._costs(function), loops=loops, seconds=seconds)
        return breakdown.of_evidence(seconds, sequence, kernel.scope.location).causes


def _is_found(outcome: Outcome) -> bool:
    return not isinstance(outcome, Unknown) and outcome is not CLEAR
