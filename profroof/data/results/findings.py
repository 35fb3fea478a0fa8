"""What the rules conclude. Field names are those of `report --json`."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

GateStatus = Literal["passed", "failed", "undecided"]


class Gain(Struct, frozen=True, kw_only=True):
    """Of a cause's remedy, as the time before over the time after."""

    expected: float
    low: float
    high: float
    """The real gain should lie between these. All three are over the kernel's time with its callees'."""
    at_most: float
    program_expected: float | None
    program_low: float | None
    program_high: float | None
    program_at_most: float | None
    seconds_saved: float
    """At the expected gain."""
    is_by_flags: bool = False
    """They change the rest of the program too, which widens its range."""

    @property
    def is_rough(self) -> bool:
        """With no model of the remedy, its range is all that the roofs allow."""
        return self.low <= 1 and self.high >= self.at_most


class Finding(Struct, frozen=True, kw_only=True):
    code: str
    message: str
    remedy: str
    evidence: dict[str, float] = {}
    source_file: str | None = None
    source_line: int | None = None
    gain: Gain | None = None


class Cause(Finding, frozen=True):
    """Why a kernel or a job is slow."""


class Caveat(Finding, frozen=True):
    """A warning about the figures themselves."""


class ModelGap(Finding, frozen=True):
    """Between a model and the measurement."""


class Verdicts(Struct, frozen=True, kw_only=True):
    """Each rule's code is found, clear or unknown. One that is in no part does not apply."""

    findings: tuple[Finding, ...] = ()
    clear: frozenset[str] = frozenset()
    unknown: Mapping[str, str] = {}
    """Why the rule could not tell, in whole sentences."""

    @property
    def codes(self) -> list[str]:
        return list(dict.fromkeys(each.code for each in self.findings))

    @property
    def caveat_codes(self) -> list[str]:
        return list(dict.fromkeys(each.code for each in self.findings if isinstance(each, Caveat)))


class Gate(Struct, frozen=True, kw_only=True):
    gate: str
    status: GateStatus
    messages: list[str]
