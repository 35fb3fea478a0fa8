"""A region, or a function with its callees: the functions that it is made of, and what they add up to."""

from collections import Counter
from collections.abc import Callable, Iterable

from profroof.analysis.findings import breakdown
from profroof.analysis.findings.breakdown import Breakdown
from profroof.analysis.findings.evidence import CpuEvidence
from profroof.analysis.findings.rule import LEAST_SAVED_SHARE, UNSEEN_PART, Rule
from profroof.analysis.profile import Profile
from profroof.analysis.roofline import time_parts
from profroof.analysis.roofline.time_parts import UNEXPLAINED, Host, TimeAccount


def is_composed(profile: Profile, index: int) -> bool:
    return index in profile.inner_samples or bool(profile.included_callees(index))


class Members:
    def __init__(
        self, profile: Profile, evidence: Callable[[int], CpuEvidence], index: int, seconds: float | None
    ) -> None:
        self._evidence = evidence
        self.shares = {index: 1.0} | profile.included_callees(index)
        """Of each function, how much belongs here."""
        if (inner := profile.inner_samples.get(index)) is not None:
            owns = {each: timing.seconds for each in inner if (timing := evidence(each).scope.timing)}
            whole = seconds or sum(owns.values())
            self.shares = {
                each: min(inner[each] / inner.total() * whole / own, 1.0) for each, own in owns.items()
            }

    def _weights(self) -> dict[int, float]:
        timings = {each: self._evidence(each).scope.timing for each in self.shares}
        return {
            each: self.shares[each] * timing.seconds if timing else 0.0 for each, timing in timings.items()
        }

    def timed(
        self, seconds: float, of: Callable[[int], Breakdown | None], rules: Iterable[Rule]
    ) -> Breakdown:
        """`of` gives None for a member with no time. Where those are much, all the rules are unknown."""
        parts = {each: own.scaled(share) for each, share in self.shares.items() if (own := of(each))}
        seen = sum(self.shares[each] * (self._evidence(each).seconds or 0.0) for each in parts)
        whole = breakdown.joined(seconds, parts.values())
        if seen <= (1 - LEAST_SAVED_SHARE) * min(seconds, sum(self._weights().values())) or not parts:
            return whole._replace(unknown=dict.fromkeys(rules, UNSEEN_PART))
        return whole

    def untimed(self, of: Callable[[int], Breakdown], rules: Iterable[Rule]) -> Breakdown:
        weights, unseen, parts = self._weights(), dict.fromkeys(rules, UNSEEN_PART), []
        for member, weight in weights.items():
            if not self._evidence(member).scope.is_mostly_system_calls:
                own = of(member)
                parts.append(
                    own.scaled(weight / own.seconds) if own.seconds else Breakdown(weight, {}, unseen)
                )
        whole = sum(weights.values())
        return breakdown.joined(whole, parts) if whole else Breakdown(0.0, {}, unseen)

    def account(self, seconds: float, host: Host) -> TimeAccount:
        parts: Counter[str] = Counter()
        model = 0.0
        for member, share in self.shares.items():
            scope = self._evidence(member).scope
            if scope.timing:
                account = time_parts.account(scope, scope.timing.seconds, 0.0, host)
                parts.update({name: share * each for name, each in account.parts.items()})
                model += share * account.model_seconds
        left = seconds - sum(each for name, each in parts.items() if name != UNEXPLAINED)
        return TimeAccount(
            seconds=seconds,
            parts=time_parts.ordered({**parts, UNEXPLAINED: left}),
            model_seconds=model,
            misfit=seconds / (seconds - left) if left < seconds else 1.0,
        )
