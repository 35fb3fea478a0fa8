"""What a recording holds: raw counts and times. Collectors add rows, and analysis merges them."""

import os
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Annotated, Literal

from profroof.data.io import masking
from profroof.data.io.constraints import Field
from profroof.data.machine import Machine
from profroof.data.run.code import Code
from profroof.data.run.job import Job
from profroof.data.run.values import Amount as Amount
from profroof.data.run.values import Index as Index
from profroof.data.run.values import Origin as Origin
from profroof.data.run.values import set_frozen

# Of a run and of a rank's file. `run_versions.py` has the history.
FORMAT_VERSION = 2
STUBS = "[plt]"
"""The name of the function that stands for all of a binary's jumps to shared libraries."""

ScopeKind = Literal["program", "function", "loop", "outside_loops", "region", "gpu", "python_line", "array"]
Setting = str | int | float | bool | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Pass:
    """One execution of the program under one collector."""

    collector: str
    settings: dict[str, Setting] = field(default_factory=dict)
    exit_status: int | None = None
    wall_seconds: Amount | None = None
    complete: bool
    problems: list[str] = field(default_factory=list)
    """Why the pass is not complete."""
    known_misses: dict[str, str] = field(default_factory=dict)
    """For a quantity, what this collector cannot see of it."""
    notes: list[str] = field(default_factory=list)
    """Whatever else a reader of its figures must know, in whole sentences."""

    def masked(self) -> "Pass":
        settings = {
            name: masking.message(value) if isinstance(value, str) else value
            for name, value in self.settings.items()
        }
        return replace(self, settings=settings, problems=_masked(self.problems), notes=_masked(self.notes))


@dataclass(frozen=True, slots=True, kw_only=True)
class Scope:
    """A part of the program. `address` is as linked, and `parent` is an index into the run's scopes.

    A function with loops also has a scope for its code outside them, so that its parts add up to it.
    """

    kind: ScopeKind
    name: str
    parent: Index | None = None
    object_file: str | None = None
    address: Index | None = None
    source_file: str | None = None
    source_line: Index | None = None
    library_file: str | None = None
    library_line: Index | None = None
    """Where a loop's own statement stands, if its source is the user's line that led to it."""
    device: str | None = None
    """The model of GPU that a kernel ran on."""

    def __hash__(self) -> int:
        """Samples are sorted by scope many times over, and a hash of every field would be most of that."""
        return hash(self.name) ^ (self.address or 0) ^ (self.source_line or 0)

    @property
    def is_in_library(self) -> bool:
        return ".so" in os.path.basename(self.object_file or "")

    def masked(self) -> "Scope":
        if self.kind == "region":  # A program can name a region after its input.
            return replace(self, name=masking.label(self.name))
        paths = self.object_file, self.source_file, self.library_file
        binary, source, library = masked = tuple(each and masking.path(each) for each in paths)
        if masked == paths:
            return self
        return replace(self, object_file=binary, source_file=source, library_file=library)


@dataclass(frozen=True, slots=True, kw_only=True)
class Measurement:
    """One figure. With no process and no thread it covers them all; else it is one part of that total."""

    pass_index: Index
    scope: Index
    quantity: str
    value: Amount
    origin: Origin
    error: Amount | None = None
    process: Index | None = None
    thread: Index | None = None
    callee: Index | None = None
    """The scope that the samples fell in."""


@dataclass(frozen=True, slots=True, kw_only=True)
class SourceFile:
    """Tells whether a file is the one that was compiled."""

    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    size_bytes: Index


@dataclass(frozen=True, slots=True, kw_only=True)
class Excerpt:
    """The source around a scope's line, as it was at the recording."""

    file: str
    line: Index
    first_line: Index
    lines: list[str]

    def __post_init__(self) -> None:
        set_frozen(self, lines=list(map(masking.label, self.lines)))


@dataclass(frozen=True, slots=True, kw_only=True)
class Provenance:
    profroof_version: str
    created: Annotated[datetime, Field(tz_constraint="aware")]
    cpu: str | None = None
    available_cpus: Index | None = None
    system: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    """It masks secrets as it is made or loaded, so it holds none, and its command is not one to run."""

    format: Literal["profroof-run"]
    version: int
    command: list[str]
    provenance: Provenance
    exit_status: int | None = None
    """An imported run may not tell."""
    region: str | None = None
    """The one that it was recorded for."""
    problems: list[str] = field(default_factory=list)
    """What cut the recording short between passes."""
    machines: list[Machine]
    """One for each thread count that the hot kernels used, and for each GPU that was measured."""
    passes: list[Pass]
    scopes: list[Scope]
    measurements: list[Measurement]
    sources: dict[str, SourceFile] | None = None
    """By the scopes' `source_file`."""
    excerpts: list[Excerpt] | None = None
    """Only with `--with-source`, or from version 1."""
    code: Code | None = None
    job: Job | None = None
    """If it is merged from ranks. Its machines are then those of one node."""

    def __post_init__(self) -> None:
        passes, scopes = len(self.passes), len(self.scopes)
        for row in self.measurements:
            if row.pass_index >= passes or row.scope >= scopes or (row.callee or 0) >= scopes:
                raise ValueError("a measurement names a pass or a scope that is not there")
        for index, scope in enumerate(self.scopes):
            if scope.parent is not None and scope.parent >= index:
                raise ValueError("a scope comes before its parent")
        set_frozen(
            self,
            command=masking.command(self.command),
            region=self.region and masking.label(self.region),
            problems=_masked(self.problems),
            passes=[each.masked() for each in self.passes],
            scopes=[each.masked() for each in self.scopes],
        )

    def has_region(self, name: str) -> bool:
        return any((scope.kind, scope.name) == ("region", name) for scope in self.scopes)

    @property
    def has_given_caches(self) -> bool:
        """Its traffic is that of other caches than it was timed on."""
        return any(each.settings.get("caches") == "given" for each in self.passes)

    @property
    def complete(self) -> bool:
        return not self.problems and all(each.complete for each in self.passes)


def _masked(messages: list[str]) -> list[str]:
    return list(map(masking.message, messages))
