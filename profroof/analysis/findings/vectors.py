"""Whether a modelled loop can have vectors, what they gain, and what it takes to get them."""

from msgspec.structs import replace

from profroof.analysis.findings.modelled import ModelledCode
from profroof.analysis.findings.rule import Saving
from profroof.analysis.findings.toolchain import ROUNDING, Toolchain
from profroof.data.run.modelled import BARS_VECTORS, Remedy, Trait

# Where it masks its lanes, fills a vector one lane at a time or reverses it, a compiler's code
# gains about this power of what the rewritten window does. The first that applies counts.
_POWERS = {
    Trait.GATHER: 0.35,
    Trait.STRIDE: 0.7,
    Trait.BACKWARDS: 0.7,
    Trait.CONDITIONS: 0.9,
    Trait.CONDITIONAL_STORE: 0.9,
}
_NEED_FAST_MATH = {Trait.REDUCTION, Trait.ROOT, Trait.CONDITIONS, Trait.CONDITIONAL_STORE}


def gain(code: ModelledCode) -> float:
    """1 if it cannot have them."""
    traits = code.traits
    if Trait.KNOWN not in traits or traits & BARS_VECTORS or code.toolchain.is_installed:
        return 1.0
    if {Trait.GATHER, Trait.CONDITIONS} <= traits:  # Gathers under a mask are slower than the scalar code.
        return 1.0
    power = next((power for trait, power in _POWERS.items() if trait in traits), 1)
    remedy = Remedy.INTERLEAVED_VECTORS if code.toolchain.interleaves else Remedy.VECTORS
    return float(code.gain(remedy) ** power)


def saving(code: ModelledCode, *, is_direct: bool) -> Saving:
    """The trace cannot vouch for code that hardly ran."""
    found = code.saving(gain(code), is_direct=is_direct)
    is_by_flags = bool(code.toolchain.for_vectors(fast_math=not code.traits.isdisjoint(_NEED_FAST_MATH)))
    is_promised = Trait.UNTRIED_BRANCH not in code.traits
    return replace(found, is_promised=is_promised, is_of_vectors=True, is_by_flags=is_by_flags)


def obstacle(traits: frozenset[Trait], toolchain: Toolchain) -> str:
    """A sentence to add, or nothing."""
    is_strict = not toolchain.has_fast_math
    for applies, words in (
        (
            Trait.UNTRIED_BRANCH in traits,
            "A branch in it hardly ever went one way, and the code there may forbid vectors.",
        ),
        (Trait.REDUCTION in traits and is_strict, "The compiler must keep the order of its reduction."),
        (
            Trait.SUM_IN_MEMORY in traits,
            "It stores a running result in each iteration, in case a pointer aliases it.",
        ),
        (
            Trait.ROOT in traits and Trait.CONDITIONS in traits and is_strict,
            "Its square root may have to set errno.",
        ),
        (Trait.CONDITIONAL_STORE in traits, "Its conditional store needs a mask."),
        (Trait.CONDITIONS in traits, "Its branches have to become selects."),
        (Trait.GATHER in traits, "It loads through indices, one element at a time."),
    ):
        if applies:
            return f" {words}"
    return ""


def remedy(traits: frozenset[Trait], toolchain: Toolchain) -> str:
    needs_fast_math = bool(traits & _NEED_FAST_MATH)
    build = toolchain.for_vectors(fast_math=needs_fast_math)
    rounds = Trait.REDUCTION in traits or (needs_fast_math and toolchain.fast_math)
    steps = ["Keep the running result in a local variable."] * (Trait.SUM_IN_MEMORY in traits)
    steps += ["If the source keeps an element for the next iteration, load it again there."] * (
        Trait.KEPT_ELEMENT in traits
    )
    if Trait.CONVERTS_LONG in traits and not toolchain.interleaves:  # LLVM does so one lane at a time.
        steps.append("Without AVX-512, the integers that it converts must have 32 bits.")
    directive = toolchain.simd(" reduction" * (Trait.REDUCTION in traits))
    may_overlap = Trait.MANY_ARRAYS in traits and toolchain.no_alias
    if build and may_overlap:
        steps.append(
            f"Unless its arrays are static or {toolchain.no_alias}, they are too many for the compiler to"
            f" check for overlap: add {directive}."
        )
    if build:
        steps.append(f"{build}.")
    if Trait.REDUCTION in traits and not (toolchain.has_fast_math or toolchain.fast_math):
        steps.append("Keep several partial results, and join them at the end.")
    elif directive and not build:
        pointers = f", or mark its pointers {toolchain.no_alias}" if toolchain.no_alias else ""
        steps.append(f"The trace shows no dependence: say so with {directive}{pointers}.{toolchain.report}")
    elif directive and Trait.REDUCTION in traits and toolchain.fast_math and not may_overlap:
        steps.append(f"{directive} allows it for this loop alone.")
    return " ".join([*(steps or ["Write it with vector types."]), *[ROUNDING] * bool(rounds)])
