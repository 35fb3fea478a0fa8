"""Divides one binary's code into the functions that its source had."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from profroof.data.run import STUBS
from profroof.host.binary.elf import ElfCode, Symbol

_ADDRESS_LOAD = re.compile(
    rb"[\x48\x4c]\x8d[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](?P<relative>....)"  # lea REG, [rip + relative]
    rb"|\xba(?=(?P<absolute>....))",  # mov edx, absolute: the third argument, in code without -fpic
    re.DOTALL,
)
# Older clang gives the body of an OpenMP region a name that does not tell whose it is.
_ANONYMOUS_PIECE = re.compile(r"\.omp[._]|__omp_outlined__")
# Rust writes two dots for `::`, and one for some other signs. The name ends with a hash.
_RUST_NAME = re.compile(r"_ZN.*?17h[0-9a-f]{16}E")
# What compilers add to name a piece or a copy of a function. Any other dot is the name's own, as in Go.
_PIECE = re.compile(
    r"\.(\d+|cold|part|isra|constprop|lto_priv|localalias|local|clone|simdclone|resolver|ifunc|default|llvm"
    r"|__uniq|__part|__omp\w*|_omp_\w+|omp_\w+|omp|_loopfn|specialized|argelim|argprom|retelim|memprof|cfi|cfi_jt"
    r"|warm|eh|actor|destroy|resume|cleanup|arch_\w+|avx\w*|sse\w*|ssse3|fma4?|bmi2?|popcnt|_M\w+)(\.|$)"
)
_FINITE_ALIAS = re.compile(r"^__(\w+)_finite$")


class Function(NamedTuple):
    name: str | None
    address: int


class FunctionTable:
    def __init__(self, code: ElfCode, image: Any) -> None:
        self._code = code
        self._image = image
        self._symbols: dict[int, Symbol] = {}
        self._by_name: defaultdict[str, list[Symbol]] = defaultdict(list)
        for symbol in code.symbols:
            known = self._symbols.setdefault(symbol.address, symbol)
            if known != symbol and _preference(symbol) < _preference(known):
                self._symbols[symbol.address] = symbol
            self._by_name[_stem(symbol.name)].append(symbol)
        self._sizes = _bounds(code, self._symbols)
        self._starts = sorted(self._sizes)
        self._ifuncs = dict(self._ifunc_targets())
        self._piece_users: dict[int, list[int]] | None = None

    def address_of(self, offset: int) -> int | None:
        for segment in self._code.segments:
            if 0 <= offset - segment.offset < segment.size:
                return segment.address + offset - segment.offset
        return None

    def function_at(self, address: int) -> Function | None:
        """The function whose bounds hold the address; never merely the nearest one."""
        if any(0 <= address - start < size for start, size in self._code.stubs.items()):
            return Function(STUBS, min(self._code.stubs))
        start = self._start_of(address)
        if start is None:
            return None
        symbol = self._ifuncs.get(start) or self._symbols.get(start)
        return self._owner(symbol) if symbol else Function(None, start)

    def size_bytes(self, address: int) -> int:
        """Of the function that starts here, without its other pieces."""
        return self._sizes.get(address, 0)

    def bytes_left(self, offset: int) -> int:
        """How far on from this offset the function is sure to be the same."""
        address = self.address_of(offset)
        start = None if address is None else self._start_of(address)
        if address is None or start is None:
            return 1
        index = bisect_right(self._starts, address)
        stubs = (each for each in self._code.stubs if each > address)
        return min([start + self._sizes[start], *self._starts[index : index + 1], *stubs]) - address

    def _start_of(self, address: int) -> int | None:
        index = bisect_right(self._starts, address) - 1
        if index < 0 or address - self._starts[index] >= self._sizes[self._starts[index]]:
            return None
        return self._starts[index]

    def _owner(self, symbol: Symbol) -> Function:
        """Compiler-made pieces such as `f._omp_fn.0`, `f.constprop.0` and `f.cold` belong to `f`."""
        seen = set()
        while _ANONYMOUS_PIECE.match(symbol.name) and symbol not in seen:
            seen.add(symbol)
            symbol = self._user_of(symbol) or symbol
        stem = _stem(symbol.name)
        kin = sorted(
            self._by_name[stem], key=lambda each: ("." in each.name.removeprefix(stem), each.address)
        )
        # Two source files can each have a static function of one name.
        same_unit = [each for each in kin if each.unit == symbol.unit]
        wholes = [each for each in same_unit if "." not in each.name.removeprefix(stem)] or [
            each for each in kin if not each.unit
        ]
        return Function(stem, (wholes or same_unit)[0].address)

    def _user_of(self, piece: Symbol) -> Symbol | None:
        """Of the functions that take the piece's address, the closest: others have its owner inlined."""
        if self._piece_users is None:
            self._piece_users = {
                each.address: [] for each in self._symbols.values() if _ANONYMOUS_PIECE.match(each.name)
            }
            for segment in self._code.segments:
                for site, target in self._addresses_taken(segment.address, segment.size):
                    if target in self._piece_users and (start := self._start_of(site)) is not None:
                        self._piece_users[target].append(start)
        users = self._piece_users.get(piece.address, [])
        closest = min(users, key=lambda user: (user > piece.address, abs(user - piece.address)), default=-1)
        return self._symbols.get(closest)

    def _ifunc_targets(self) -> Iterator[tuple[int, Symbol]]:
        """A resolver takes the address of each variant that it can choose. The best name comes last."""
        resolvers = [symbol for symbol in self._code.symbols if symbol.is_ifunc]
        for resolver in sorted(resolvers, key=_preference, reverse=True):
            for _, target in self._addresses_taken(resolver.address, self._sizes.get(resolver.address, 0)):
                if target in self._sizes:
                    yield target, resolver

    def _addresses_taken(self, address: int, size: int) -> Iterator[tuple[int, int]]:
        """Yields the site and the value of each code address that x86-64 code in this range may load."""
        for segment in self._code.segments if self._code.is_x86_64 else ():
            if 0 <= address - segment.address < segment.size:
                shift = segment.address - segment.offset
                start, end = (min(each - shift, len(self._image)) for each in (address, address + size))
                for found in _ADDRESS_LOAD.finditer(self._image, start, max(start, end)):
                    value = int.from_bytes(found["relative"] or found["absolute"], "little", signed=True)
                    yield found.start() + shift, (found.end() + shift + value if found["relative"] else value)


def is_piece_of(symbol: str, function: str) -> bool:
    return bool(_ANONYMOUS_PIECE.match(symbol)) or _stem(symbol) == function


def _bounds(code: ElfCode, symbols: dict[int, Symbol]) -> dict[int, int]:
    """Sizes by start. A symbol's own size wins, and swallows whatever starts inside it."""
    sizes = code.frames | {each.address: each.size for each in code.symbols if each.size}
    starts = sorted(sizes.keys() | symbols.keys())
    limit = max((segment.address + segment.size for segment in code.segments), default=0)
    bounds: dict[int, int] = {}
    end = 0
    for start, following in zip(starts, [*starts[1:], limit], strict=False):
        if start >= end or (start in symbols and symbols[start].size):
            # Without a size, as in hand-written assembly, a function runs to the next one.
            bounds[start] = sizes.get(start, following - start)
            end = start + bounds[start]
    return bounds


def _stem(name: str) -> str:
    if ("." not in name and not name.startswith("__")) or _ANONYMOUS_PIECE.match(name):
        return name
    if rust := _RUST_NAME.match(name):
        return rust[0]
    # A dot is in no mangled C++ name, nor in any that gfortran makes for a module.
    if name.startswith("_Z") or "_MOD_" in name:
        name = name.partition(".")[0] or name
    elif piece := _PIECE.search(name, 1):
        name = name[: piece.start()]
    return _FINITE_ALIAS.sub(r"\1", name)


def _preference(symbol: Symbol) -> tuple[bool, bool, bool, int, str]:
    """Among the names of one address, the public and short ones come first."""
    name = _stem(symbol.name)
    # bcmp, index and their kin are old aliases that nobody would look for.
    archaic = name in ("bcmp", "index", "rindex", "cfree")
    return symbol.size == 0, name.startswith("_") or archaic, symbol.unit != 0, len(name), name
