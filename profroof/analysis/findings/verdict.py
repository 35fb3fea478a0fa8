"""What is said of a CPU kernel that has no cause: that it is healthy, or why that is not known."""

from collections.abc import Mapping

from profroof.analysis.findings.rule import Unknown
from profroof.analysis.profile.scope import ScopeProfile
from profroof.analysis.roofline.time_parts import OPERATING_SYSTEM, UNEXPLAINED, TimeAccount
from profroof.data import units
from profroof.data.results.assessment import HEALTHY, TIME_PARTS, UNKNOWN, Explanation
from profroof.data.run import quantities
from profroof.data.run.modelled import BARS_VECTORS, Part, Resource, Trait

# The model must be within the first factor of the measured time for a clean bill, and the second for a cause.
HEALTHY_FIT, CAUSE_FIT = 1.5, 2.2
_RESOURCES = {
    Resource.ISSUE: "instruction issue",
    Resource.ARITHMETIC: "arithmetic",
    Resource.LOADS: "L1 loads",
    Resource.STORES: "L1 stores",
}
_USEFUL = {Part.CORE, Part.DEPENDENCIES, Part.DIVIDER, Part.CALLS, Part.L2, Part.L3, Part.DRAM}
_NOT_ITS_OWN = {Part.BUSY_HOST, "counting", UNEXPLAINED}
# With more than this share of its time in stalls, a kernel saturates nothing.
_MOST_STALLED_SHARE = 0.5
OBSTACLES = {
    Trait.CALLS: "it makes calls",
    Trait.NESTS: "it holds another loop",
    Trait.CHASE: "it follows pointers",
    Trait.RECURRENCE: "each iteration needs a result of the one before",
    Trait.CARRIED_IN_MEMORY: "an iteration uses an element that a near one stores",
    Trait.CARRIED_VALUE: "it hands a value on to the next iteration",
    Trait.EARLY_EXIT: "its data decides when it ends",
    Trait.SCATTER: "it stores through indices",
    Trait.CONDITIONAL_FIELDS: "it stores to a structure's fields under a condition",
    Trait.SERIAL_INSTRUCTION: "it has an instruction with no vector form",
}


def misfit(account: TimeAccount) -> Unknown:
    modelled = account.model_seconds
    measured = modelled + account.parts.get(UNEXPLAINED, 0.0)
    return Unknown(
        f"The time model gives {units.with_prefix(modelled, 's')} for what took"
        f" {units.with_prefix(measured, 's')}, so its parts do not tell what holds it up."
    )


def of_parts(parts: Mapping[str, float], scope: ScopeProfile) -> Explanation:
    """For parts that explain its time."""
    own = {name: seconds for name, seconds in parts.items() if name not in _NOT_ITS_OWN}
    useful = {name: seconds for name, seconds in own.items() if name in _USEFUL}
    whole = sum(own.values())
    if sum(useful.values()) < (1 - _MOST_STALLED_SHARE) * whole:
        largest = max(own.keys() - useful.keys(), key=own.__getitem__)
        limit = (
            "none of its calls tells why"
            if largest == OPERATING_SYSTEM
            else "no remedy that is known would gain much"
        )
        reason = (
            f"{units.percent(own[largest] / whole)} of its time goes on {TIME_PARTS[largest]}, and {limit}."
        )
        return Explanation(verdict=UNKNOWN, verdict_reason=reason)
    largest = max(useful, key=useful.__getitem__)
    busy = scope.parts(quantities.BUSY_SECONDS)
    resource = {Part.DEPENDENCIES: "instruction latency", Part.DIVIDER: "the divider"}.get(
        Part(largest), TIME_PARTS[largest]
    )
    if largest == Part.CORE and (known := [each for each in _RESOURCES if each in busy]):
        resource = _RESOURCES[max(known, key=busy.__getitem__)]
    reason = f"Its limit is {resource}, and no remedy that is known would gain much."
    if largest in (Part.CORE, Part.DEPENDENCIES) and (obstacle := _obstacle(scope)):
        reason += f" It does not fit vectors, as {obstacle}."
    return Explanation(verdict=HEALTHY, verdict_reason=reason, saturates=resource)


def _obstacle(scope: ScopeProfile) -> str | None:
    traits, instructions = scope.parts(quantities.LOOP_TRAIT), scope.values.get(quantities.INSTRUCTIONS, 0.0)
    found = (
        words
        for trait, words in OBSTACLES.items()
        if trait in BARS_VECTORS and 2 * traits.get(trait, -1) >= instructions
    )
    return next(found, None) if scope.flops and scope.flops.value else None
