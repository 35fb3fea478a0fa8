"""Reads from a loop's steps what one iteration takes from another, and what stands in the way of vectors."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from profroof.collectors.isa.operation import Kind
from profroof.collectors.timemodel.layout import Is
from profroof.collectors.timemodel.native import Records
from profroof.data.run.modelled import Trait

_MOST_STEPS, _LEAST_ITERATIONS = 5000, 4
# Of the iterations or the accesses: what is rarer is an exception, and what is as frequent is the rule.
_RARE, _USUAL = 0.02, 0.9
# A dependence over so many iterations fits into any vector.
_FAR_ITERATIONS = 16
_COLUMN_BYTES = 256
# Compilers load whole vectors, and shuffle them, for a stride of up to so many elements.
_SHUFFLED_STRIDE = 4
# Compilers check some 8 or 10 pairs of arrays for overlap. Accesses so near each other are of one array.
_CHECKED_PAIRS, _NEIGHBOURING_BYTES = 8, 64
_COPIES = {Kind.MOVE, Kind.SAVE}
_FLOATING = {Kind.ADD, Kind.MULTIPLY, Kind.FMA, Kind.DIVIDE, Kind.ROOT, Kind.EXTREME}
_SUMS = ({Kind.ADD, Kind.FMA}, {Kind.MULTIPLY}, {Kind.EXTREME})
_SERIAL = {Kind.ATOMIC, Kind.STRING, Kind.SLOW, Kind.INTEGER_DIVIDE}


class _Need(IntEnum):
    VALUE = 0
    FACTOR = 1
    """Of an FMA's product."""
    ADDRESS = 2
    STORE = 3


class _Edge(NamedTuple):
    producer: int
    consumer: int
    need: int
    distance: int
    """In iterations."""


class _Access(NamedTuple):
    stride: float | None
    """None if it has none."""
    address: int
    """In the iteration 0 of a run, if it keeps its stride."""
    size: int


@dataclass
class Shape:
    """Instructions go by their `place`."""

    places: set[int]
    """All that were read."""
    traits: set[Trait] = field(default_factory=set)
    chased: set[int] = field(default_factory=set)
    one_lane: set[int] = field(default_factory=set)
    unpacking: set[int] = field(default_factory=set)
    """These take vectors apart, to add their lanes in order."""
    movable: set[int] = field(default_factory=set)
    masked: set[int] = field(default_factory=set)
    shared: set[int] = field(default_factory=set)
    """The arithmetic and the accesses that one instruction would do for all lanes."""
    element_bytes: int = 8
    vector_bytes: int = 8
    """What one instruction now works on."""
    unrolled: int = 1

    def joined(self, other: "Shape") -> "Shape":
        """With another part of the same loop."""
        sets = {name: own | getattr(other, name) for name, own in vars(self).items() if isinstance(own, set)}
        return Shape(
            **sets,
            element_bytes=max(self.element_bytes, other.element_bytes),
            vector_bytes=max(self.vector_bytes, other.vector_bytes),
            unrolled=max(self.unrolled, other.unrolled),
        )


def shape_of(steps: Records, operations: Records, loop: int, wanted: Records) -> Shape | None:
    """A compiler may make several loops of one. This reads that which has most of the `wanted` steps; None
    if the window has too little of it."""
    in_loop = (steps["run"] > 0) & (operations["loop"][steps["operation"][steps["run"]]] == loop)
    headers = operations["place"][steps["operation"][steps["iteration"]]]
    in_loop &= headers == np.bincount(headers[wanted]).argmax()
    in_loop[: steps["iteration"][wanted[0]]] = False
    indices = np.flatnonzero(in_loop & (steps["flags"] & Is.FURTHER_LANE == 0))[:_MOST_STEPS]
    if np.count_nonzero(steps["number"][indices[steps["iteration"][indices] == indices]]) < _LEAST_ITERATIONS:
        return None
    return _Loop(steps, operations, indices).shape


class _Loop:
    def __init__(self, steps: Records, operations: Records, indices: Records) -> None:
        self._steps, self._indices, self._own = steps, indices, steps[indices]
        self._operations = operations
        self._places = operations["place"][steps["operation"]]
        places, firsts, counts = np.unique(self._places[indices], return_index=True, return_counts=True)
        found = operations[self._own["operation"][firsts]]
        self._counts: dict[int, int] = dict(zip(places.tolist(), counts.tolist(), strict=True))
        self._order = dict(
            zip(places.tolist(), (indices - self._own["iteration"])[firsts].tolist(), strict=True)
        )
        self._kinds, self._flags, self._widths, self._elements = (
            dict(zip(places.tolist(), found[name].tolist(), strict=True))
            for name in ("kind", "flags", "vector_bytes", "element_bytes")
        )
        is_own = found["loop"] == operations["loop"][steps["operation"][self._own["run"][0]]]
        self._own_kinds = {place: self._kinds[place] for place in places[is_own].tolist()}
        """Without what it calls."""
        self._iterations = int(np.count_nonzero(self._own["iteration"] == indices))
        self._runs = len(np.unique(self._own["run"]))
        self._accesses = dict(self._walks())
        self._edges = self._find_edges()
        self._bits = {place: 1 << index for index, place in enumerate(self._kinds)}
        self._ancestors = self._find_ancestors()
        self._data = sum(
            self._bits[each] for each in self._accesses if self._moves(each) and self._flags[each] & Is.LOAD
        )
        self._guarded = self._find_guarded()
        self._indexed = {each.consumer for each in self._edges if self._is_indexed(each)}
        self.shape = Shape(set(self._kinds))
        self._columns = self._rows = 0
        self._read_widths()
        self._read_control()
        self._read_accesses()
        self._read_cycles()
        if self._overlap_checks() > _CHECKED_PAIRS:
            self.shape.traits.add(Trait.MANY_ARRAYS)
        # The row beside a column in a product only feeds a sum. In a transpose it would become the column.
        if self._repeats():
            self.shape.traits.add(Trait.REPEATS)
        elif self._columns and (not self._rows or Trait.REDUCTION in self.shape.traits):
            self.shape.traits.add(Trait.COLUMNS)

    def _is_usual(self, place: int) -> bool:
        return self._counts[place] >= _USUAL * self._iterations - 1 and place not in self._guarded

    def _tests_data(self, place: int) -> bool:
        return (
            self._kinds[place] == Kind.BRANCH
            and self._matters(place)
            and bool(self._ancestors[place] & self._data)
        )

    def _find_guarded(self) -> set[int]:
        """A test that this data always passes is still there for the compiler."""
        has_test = any(self._tests_data(each) and not self._flags[each] & Is.EXIT for each in self._own_kinds)
        return {each for each in self._own_kinds if has_test and self._flags[each] & Is.GUARDED}

    def _matters(self, place: int) -> bool:
        return self._counts[place] > max(_RARE * self._iterations, 1)

    def _walks(self) -> Iterator[tuple[int, _Access]]:
        own = self._own[self._own["bytes"] > 0]
        places = self._places[self._indices][self._own["bytes"] > 0]
        order = places.argsort(kind="stable")
        own, places = own[order], places[order]
        addresses, numbers = own["address"].astype(np.int64), own["number"].astype(np.int64)
        is_next = (np.diff(places) == 0) & (np.diff(own["run"]) == 0)
        strides = (np.diff(addresses) / np.maximum(np.diff(numbers), 1))[is_next]
        owners, ends = places[1:][is_next], np.flatnonzero(is_next) + 1
        starts = np.flatnonzero(np.diff(owners, prepend=-1))
        counts = np.diff(starts, append=len(owners))
        usual = strides[np.lexsort((strides, owners))][starts + counts // 2]
        kept = (
            np.add.reduceat(strides == np.repeat(usual, counts), starts, dtype=int) if len(starts) else counts
        )
        for start, stride, share in zip(
            starts.tolist(), usual.tolist(), (kept / counts).tolist(), strict=True
        ):
            at = ends[start]
            origin = int(addresses[at] - stride * numbers[at])
            yield (
                int(owners[start]),
                _Access(stride if share >= _USUAL else None, origin, int(own["bytes"][at])),
            )

    def _find_edges(self) -> list[_Edge]:
        own, size = self._own, len(self._own)
        producers = np.column_stack([own["sources"], own["addressing"], own["store"]])
        needs = np.tile([*[_Need.VALUE] * 4, *[_Need.ADDRESS] * 2, _Need.STORE], (size, 1))
        needs[own["kind"] == Kind.FMA, 1:4] = _Need.FACTOR
        rows, columns = (producers >= own["run"][:, None]).nonzero()
        found = producers[rows, columns]
        distances = np.minimum(own["number"][rows] - self._steps["number"][found], _FAR_ITERATIONS)
        keys = (
            self._places[self._indices[rows]].astype(np.int64) << 32
            | self._places[found].astype(np.int64) << 8
        )
        keys, firsts = np.unique(keys | needs[rows, columns] << 6 | distances, return_index=True)
        edges = (
            _Edge(key >> 8 & 0xFFFFFF, key >> 32, key >> 6 & 3, key & 63)
            for key in keys[firsts.argsort()].tolist()
        )
        return [each for each in edges if each.producer in self._kinds and each.distance < _FAR_ITERATIONS]

    def _read_widths(self) -> None:
        computing = [each for each, kind in self._kinds.items() if kind in _FLOATING and self._matters(each)]
        moving = [each.size for each in self._accesses.values() if each.stride != 0]
        self.shape.shared.update(computing)
        if computing:
            self.shape.element_bytes = max(self._elements[each] for each in computing)
            self.shape.vector_bytes = max(self._widths[each] for each in computing)
        elif moving:
            self.shape.vector_bytes = max(moving)
            self.shape.element_bytes = min(max(moving), 8)
        else:
            self.shape.traits.add(Trait.NO_ARRAYS)

    def _read_control(self) -> None:
        traits = self.shape.traits
        if all(self._flags[each] & Is.OUTER for each in self._own_kinds):
            traits.add(Trait.NESTS)
        for place, kind in self._own_kinds.items():
            if not self._matters(place):
                continue
            if kind == Kind.CALL:
                traits.add(Trait.CALLS)
            elif kind in _SERIAL or self._flags[place] & Is.INDIRECT:
                traits.add(Trait.SERIAL_INSTRUCTION)
            elif kind == Kind.ROOT:
                traits.add(Trait.ROOT)
            elif self._flags[place] & Is.CONVERTS_LONG:
                traits.add(Trait.CONVERTS_LONG)
            if (
                self._counts[place] < self._iterations / 2
                and kind == Kind.MOVE
                and not self._flags[place] & Is.STORE
            ):
                continue
            if not self._is_usual(place) and self._is_inside(place):
                is_store = self._flags[place] & Is.STORE and not self._flags[place] & Is.IN_FRAME
                traits.add(Trait.CONDITIONAL_STORE if is_store else Trait.CONDITIONS)
        computed = sum(bit for each, bit in self._bits.items() if self._kinds[each] in _FLOATING)
        if any(self._flags[each] & Is.EXIT and self._ancestors[each] & computed for each in self._own_kinds):
            traits.add(Trait.EARLY_EXIT)
        for place in filter(self._tests_data, self._own_kinds):
            if self._flags[place] & Is.EXIT:
                traits.add(Trait.EARLY_EXIT)
            elif self._flags[place] & Is.ONE_WAY and Trait.ROOT not in traits:  # A root's is for errno.
                traits.add(Trait.UNTRIED_BRANCH)
        if sum(kind == Kind.BRANCH and self._is_usual(each) for each, kind in self._own_kinds.items()) > 1:
            traits.add(Trait.CONDITIONS)

    def _is_inside(self, place: int) -> bool:
        """Not merely the code before the loop or after it, which runs once each time."""
        return self._counts[place] > self._runs + 1

    def _is_indexed(self, edge: _Edge) -> bool:
        """Its data gives the address, or chooses among the ways that do."""
        producer, consumer, need, distance = edge
        is_chosen = not distance and self._flags[producer] & ~self._flags[consumer] & Is.SKIPPED
        is_loaded = (self._ancestors[producer] | self._bits[producer]) & self._data
        return need == _Need.ADDRESS and bool(is_chosen or is_loaded)

    def _read_accesses(self) -> None:
        alike: defaultdict[tuple[float, int], list[_Access]] = defaultdict(list)
        for place, access in self._accesses.items():
            if access.stride:
                alike[access.stride, self._flags[place] & Is.STORE].append(access)
        # In elements. Unrolling multiplies all strides alike; one that is longer goes over structures.
        unrolled = min((abs(stride) / each[0].size for (stride, _), each in alike.items()), default=1)
        self.shape.unrolled = max(int(unrolled), 1)
        traits = self.shape.traits
        for place, access in self._accesses.items():
            stores = self._flags[place] & Is.STORE
            if not (self._varies(place) and self._matters(place) and place in self._own_kinds):
                continue
            if not access.stride or place in self._indexed:
                traits.add(Trait.SCATTER if stores else Trait.GATHER)
                self.shape.one_lane.add(place)
                continue
            stride = abs(access.stride)
            near = (
                each for each in alike[access.stride, stores] if abs(each.address - access.address) < stride
            )
            has_gaps = sum({each.address: each.size for each in near}.values()) < stride
            self._columns += has_gaps and stride >= _COLUMN_BYTES
            self._rows += not has_gaps
            if has_gaps or stride > max(unrolled, _SHUFFLED_STRIDE) * access.size:
                traits.add(Trait.STRIDE)
                if stores or stride > _SHUFFLED_STRIDE * access.size:
                    self.shape.one_lane.add(place)
            self.shape.shared.update([place] * (place not in self.shape.one_lane))
            if stores and self._needs_mask(place):
                self.shape.masked.add(place)
            if stores and stride > unrolled * access.size and not self._is_usual(place):
                traits.add(Trait.CONDITIONAL_FIELDS)
            if access.stride < 0:
                traits.add(Trait.BACKWARDS)
            if stores and any(self._overtakes(place, other) for other in self._accesses):
                traits.add(Trait.CARRIED_IN_MEMORY)

    def _needs_mask(self, store: int) -> bool:
        """Not if each of the ways stores to that element."""
        twins = [
            place
            for place, each in self._accesses.items()
            if each == self._accesses[store] and self._flags[place] & Is.STORE
        ]
        is_always = sum(self._counts[each] for each in twins) >= _USUAL * self._iterations - 1
        return not (any(map(self._is_usual, twins)) or (len(twins) > 1 and is_always))

    def _overlap_checks(self) -> int:
        """One for each pair of arrays of which it stores to either."""
        are_stored: list[bool] = []
        moving = ((each.address, place) for place, each in self._accesses.items() if each.stride)
        last = -math.inf
        for address, place in sorted(moving):
            are_stored += [False] * (address - last > _NEIGHBOURING_BYTES)
            are_stored[-1] |= bool(self._flags[place] & Is.STORE)
            last = address
        return math.comb(len(are_stored), 2) - math.comb(are_stored.count(False), 2)

    def _repeats(self) -> bool:
        """Whether it is entered again and again for the same elements. The window cuts its first run
        short."""
        own = self._own[
            (self._own["run"] > self._own["run"][0]) & (self._own["number"] == 1) & (self._own["bytes"] > 0)
        ]
        starts: defaultdict[int, list[int]] = defaultdict(list)
        for place, address in zip(self._places_of(own), own["address"].tolist(), strict=True):
            starts[place] += [address] * self._moves(place)
        seen = [each for each in starts.values() if len(each) > 1]
        return bool(seen) and all(len(set(each)) == 1 for each in seen)

    def _places_of(self, steps: Records) -> list[int]:
        places: list[int] = self._operations["place"][steps["operation"]].tolist()
        return places

    def _overtakes(self, store: int, other: int) -> bool:
        """In vectors, the store would reach an element before a later statement has used it."""
        own, later = self._accesses[store], self._accesses[other]
        if not own.stride or later.stride is None:
            return False
        if not later.stride:  # It stays at one element, which the store comes by.
            return bool(later.address in self._steps["address"][self._places == store])
        if own.stride == -later.stride:  # They meet half way.
            return 0 <= (later.address - own.address) / (2 * own.stride) <= self._own["trips"].max()
        is_later = later.stride == own.stride and self._order[other] > self._order[store]
        return is_later and 1 <= (later.address - own.address) / own.stride < _FAR_ITERATIONS

    def _find_ancestors(self) -> dict[int, int]:
        """For each instruction, the bits of those that it depends on."""
        ancestors, before = dict.fromkeys(self._bits, 0), None
        while ancestors != before:
            before = dict(ancestors)
            for producer, consumer, _, _ in self._edges:
                ancestors[consumer] |= ancestors[producer] | self._bits[producer]
        return ancestors

    def _cycles(self) -> list[set[int]]:
        """The instructions that depend on each other. They have the same ancestors."""
        cycles: defaultdict[int, set[int]] = defaultdict(set)
        for place, own in self._ancestors.items():
            if own & self._bits[place]:
                cycles[own].add(place)
        return list(cycles.values())

    def _movable(self, cycle: set[int]) -> Iterator[int]:
        """Of adds in a row, only the last has to wait for the iteration before."""
        for place in (each for each in cycle if self._kinds[each] == Kind.ADD):
            users = {each.consumer for each in self._edges if each.producer == place}
            if len(users) == 1 and place not in users and self._kinds[min(users)] == Kind.ADD:
                yield place

    def _read_cycles(self) -> None:
        cycles = self._cycles()
        for cycle in cycles:
            if any(map(self._matters, cycle)) and (trait := self._trait_of(cycle)):
                self.shape.traits.add(trait)
                if trait == Trait.RECURRENCE:
                    self.shape.movable.update(self._movable(cycle))
                    self.shape.traits.update([Trait.UNBROKEN] * self._is_unbroken(cycle))
        in_cycles = set().union(*cycles)
        for producer, consumer, need, distance in self._edges:
            if (
                not distance
                or producer in in_cycles
                or not (self._matters(producer) and self._matters(consumer))
            ):
                continue
            if (
                need == _Need.STORE
                and self._moves(producer)
                and self._order[producer] > self._order[consumer]
            ):
                self.shape.traits.add(Trait.CARRIED_IN_MEMORY)
            elif (
                need != _Need.STORE
                and self._widths[producer]
                and self._is_usual(producer)
                and self._is_inside(consumer)
                and consumer in self._own_kinds
            ):
                self.shape.traits.add(
                    Trait.KEPT_ELEMENT if self._is_element(producer) else Trait.CARRIED_VALUE
                )

    def _is_unbroken(self, cycle: set[int]) -> bool:
        own = self._own[np.isin(self._places[self._indices], list(cycle))]
        earlier = own["sources"][(own["sources"] > 0) & (own["sources"] < own["run"][:, None])]
        return bool(np.isin(self._places[earlier], list(cycle)).any())

    def _is_element(self, place: int) -> bool:
        """As it was loaded."""
        origins = [each for each, bit in self._bits.items() if self._ancestors[place] & bit or each == place]
        is_copy = all(self._kinds[each] in _COPIES for each in origins if self._widths[each])
        return is_copy and any(map(self._moves, origins)) and self._indexed.isdisjoint(origins)

    def _varies(self, place: int) -> bool:
        """With other data, if not with this."""
        return self._moves(place) or place in self._indexed

    def _moves(self, place: int) -> bool:
        return place in self._accesses and self._accesses[place].stride != 0

    def _trait_of(self, cycle: set[int]) -> Trait | None:
        inner = [each for each in self._edges if each.producer in cycle and each.consumer in cycle]
        if chased := {each.consumer for each in inner if each.need == _Need.ADDRESS}:
            self.shape.chased |= chased
            return Trait.CHASE
        kinds = {self._kinds[each] for each in cycle} - _COPIES
        stores = {each.producer for each in inner if each.need == _Need.STORE}
        if any(map(self._varies, stores)):
            self.shape.traits.update([Trait.COLLISIONS] * (not self._indexed.isdisjoint(stores)))
            return Trait.RECURRENCE
        # An instruction that only merges into a register's upper lanes has no use for them.
        if not kinds or kinds <= {Kind.CONVERT, Kind.SHUFFLE, Kind.TRANSFER}:
            return None
        inputs = {each.producer for each in self._edges if each.consumer in cycle} - cycle
        is_fed = any(
            self._is_inside(each)
            and (self._moves(each) or self._kinds[each] not in (Kind.INTEGER_ADD, Kind.MOVE))
            for each in inputs
        )
        if kinds == {Kind.INTEGER_ADD} and not (is_fed or any(map(self._moves, cycle))):
            steps = sum(self._counts[each] for each in cycle if self._kinds[each] == Kind.INTEGER_ADD)
            is_guarded = len(cycle) == 1 and cycle <= self._guarded and not self._ends_it(min(cycle))
            is_steady = steps >= _USUAL * self._iterations - 1 and not is_guarded
            is_steady |= not all(map(self._is_inside, cycle))
            return None if is_steady or not self._is_used(cycle) else Trait.RECURRENCE
        # A counter in floating point takes the same licence as a sum.
        if kinds == {Kind.ADD} and not (is_fed or any(map(self._moves, cycle))):
            return Trait.REDUCTION
        is_floating = any(kinds <= each for each in _SUMS) and all(
            each.need != _Need.FACTOR for each in inner
        )
        is_integer = kinds <= {Kind.INTEGER_ADD, Kind.VECTOR} or (len(cycle) == 1 and kinds == {Kind.INTEGER})
        if not (is_floating or is_integer) or self._is_used(cycle):
            return Trait.RECURRENCE
        if any(not self._flags[each] & Is.IN_FRAME for each in stores):
            self.shape.traits.add(Trait.SUM_IN_MEMORY)
        if (
            is_floating
            and max(self._widths[each] for each in cycle if self._kinds[each] in kinds)
            < self.shape.vector_bytes
        ):
            self.shape.unpacking |= cycle | {
                each for each, kind in self._kinds.items() if kind == Kind.SHUFFLE
            }
        return Trait.REDUCTION if is_floating else None

    def _ends_it(self, place: int) -> bool:
        return any(
            self._flags[each] & Is.EXIT and own & self._bits[place] for each, own in self._ancestors.items()
        )

    def _is_used(self, cycle: set[int]) -> bool:
        """Within the loop, but to be kept in a variable."""
        users = {each.consumer for each in self._edges if each.producer in cycle} - cycle
        used = {each for each in users if self._is_inside(each)}
        kept = {each for each in used if self._kinds[each] == Kind.MOVE and self._flags[each] & Is.STORE}
        if any(not self._moves(each) and not self._flags[each] & Is.IN_FRAME for each in kept):
            self.shape.traits.add(Trait.SUM_IN_MEMORY)
        return any(each not in kept or self._moves(each) for each in used)
