"""Words advice for the language, the compiler and the flags that a kernel was built with."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from profroof.analysis.profile.calls import Compiled

ROUNDING = "That changes rounding."


class _Flags(NamedTuple):
    optimize: str = "-O3"
    native: str | None = "-march=native"
    fast_math: str | None = "-ffast-math"
    contract: str | None = "-ffp-contract=fast"
    link_time: str | None = "-flto"
    report: str | None = None


_FLAGS = {
    "gcc": _Flags(report="-fopt-info-vec-missed"),
    "clang": _Flags(report="-Rpass-missed=loop-vectorize"),
    "intel": _Flags("-O3", "-xHost", "-fp-model=fast", "-fma", "-ipo", "-qopt-report"),
    "nvhpc": _Flags("-O3", "-tp=native", "-Mfprelaxed", "-Mfma", "-Minline", "-Minfo=vect"),
    "rustc": _Flags("--release", "-C target-cpu=native", None, None, "-C lto"),
    "go": _Flags("the default -gcflags", None, None, None, None),
}
_LEVEL = re.compile(r"-O(\d*|[sgz]|fast)")
_FAST_MATH = {"-ffast-math", "-Ofast", "-funsafe-math-optimizations", "-fp-model=fast", "-Mfprelaxed"}
_NO_VECTORS = re.compile(
    r"-fno-(tree-(loop-)?)?vectorize|-no-vec|-Mnovect|-mprefer-vector-width=128|-mprefer-avx128"
)
_WIDE_TARGET = re.compile(
    r"-mavx.*|-xHost|-x(CORE|COMMON).*|-march=(?!x86-64(-v2)?$|core2|nocona|nehalem|westmere).*"
)


class Toolchain(Struct, frozen=True):
    compiled: Compiled = Compiled()
    is_installed: bool = False
    """Its code is not the user's to change."""

    @property
    def _used(self) -> list[str]:
        return self.compiled.build.flags or []

    @property
    def _flags(self) -> _Flags:
        return _FLAGS.get(self.compiled.build.compiler or "", _Flags())

    @property
    def language(self) -> str | None:
        return self.compiled.build.language

    @property
    def is_unoptimized(self) -> bool:
        return self.compiled.build.is_optimized is False and not self.is_installed

    @property
    def has_fast_math(self) -> bool:
        """Intel's compilers have it unless they are told otherwise."""
        if self.compiled.build.compiler == "intel":
            return not any(re.search("precise|strict", each) for each in self._used)
        return not _FAST_MATH.isdisjoint(self._used)

    @property
    def has_wide_target(self) -> bool:
        extensions = self.compiled.extensions or ()
        return any(map(_WIDE_TARGET.fullmatch, self._used)) or any(
            each.startswith(("AVX", "FMA")) for each in extensions
        )

    @property
    def optimize(self) -> str:
        return self._flags.optimize

    @property
    def fast_math(self) -> str | None:
        """The flag, unless it is on or the compiler has none."""
        return None if self.has_fast_math else self._flags.fast_math

    @property
    def link_time(self) -> str | None:
        return (
            None if any(each.startswith(("-flto", "-ipo")) for each in self._used) else self._flags.link_time
        )

    @property
    def report(self) -> str:
        """A sentence to add, or nothing."""
        return f" {self._flags.report} tells what is in the compiler's way." if self._flags.report else ""

    @property
    def lacks_vectorizer(self) -> bool:
        """gcc's -O2 vectorises only the simplest loops."""
        levels = [each for each in self._used if _LEVEL.fullmatch(each)]
        if self.compiled.build.compiler in ("rustc", "go"):
            return False
        enough = (
            ("-O3", "-Ofast") if self.compiled.build.compiler in ("gcc", None) else ("-O2", "-O3", "-Ofast")
        )
        return not (levels and levels[-1] in enough) and "-ftree-vectorize" not in self._used

    @property
    def interleaves(self) -> bool:
        """Those that build on LLVM do."""
        return self.compiled.build.compiler in ("clang", "intel", "rustc")

    @property
    def _against_vectors(self) -> list[str]:
        return list(filter(_NO_VECTORS.fullmatch, self._used))

    @property
    def vectorizes(self) -> bool:
        return not (self.lacks_vectorizer or self._against_vectors)

    @property
    def may_forbid_vectors(self) -> bool:
        """Where its flags are not known, scalar code for a wide target suggests that they do."""
        return bool(self._against_vectors) or (not self._used and self.has_wide_target)

    def for_vectors(self, *, fast_math: bool) -> str | None:
        """What to change in the build, as a clause; None if that is all done."""

        def wanted() -> Iterator[str | None]:
            yield self._flags.optimize if self.lacks_vectorizer else None
            yield None if self.has_wide_target else self._flags.native
            yield self.fast_math if fast_math else None

        return _change(list(filter(None, wanted())), self._against_vectors)

    def for_fma(self) -> str | None:
        forbidding = [each for each in self._used if each in ("-ffp-contract=off", "-mno-fma")]
        # gcc fuses only in its own dialects of C.
        is_strict = any(re.match(r"-std=c\d", each) for each in self._used)
        wanted = [None if self.has_wide_target else self._flags.native]
        wanted += [self._flags.contract] * (self.has_wide_target or is_strict)
        return _change([each for each in wanted if each and each not in self._used], forbidding)

    def simd(self, clause: str = "") -> str | None:
        """The directive that vouches for a loop."""
        if self.language in ("rust", "go"):
            return None
        directive = f"`{'!$omp' if self.language == 'fortran' else '#pragma omp'} simd{clause}`"
        has_flag = any(re.match(r"-[fq]openmp|-mp", each) for each in self._used)
        return directive if has_flag else f"{directive} with -fopenmp-simd"

    @property
    def no_alias(self) -> str | None:
        return {"c": "`restrict`", None: "`restrict`", "c++": "`__restrict`"}.get(self.language)

    @property
    def prefetch(self) -> str | None:
        if self.language == "fortran":
            return "mm_prefetch" if self.compiled.build.compiler == "intel" else None
        return {"rust": "_mm_prefetch", "go": None}.get(self.language or "", "__builtin_prefetch")

    @property
    def parallel_loop(self) -> str:
        return {
            "fortran": "`!$omp parallel do`",
            "c": "`#pragma omp parallel for`",
            "c++": "`#pragma omp parallel for`",
        }.get(self.language or "", "a parallel loop")


def _change(added: list[str], removed: list[str]) -> str | None:
    clauses = [
        f"{word} {' '.join(flags)}" for word, flags in (("with", added), ("without", removed)) if flags
    ]
    return f"Build {' and '.join(clauses)}" if clauses else None
