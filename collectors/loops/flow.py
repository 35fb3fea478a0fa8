"""The control flow of one function's instructions that ran, and the loops in it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import rustworkx

from profroof.collectors.isa.work import OpWork


class Ran(NamedTuple):
    work: OpWork
    executions: int


@dataclass(eq=False)
class Cycle:
    """A loop of machine code. A block goes by the offset of its first instruction."""

    header: int
    blocks: set[int]
    """With those of inner cycles."""
    parent: "Cycle | None"
    has_one_way_in: bool
    own: list[int] = field(default_factory=list)
    """The instructions that are in no inner cycle."""
    is_innermost: bool = True


class Flow:
    def __init__(self, ran: Mapping[int, Ran]) -> None:
        """Takes the instructions by their offset."""
        self.ran = ran
        self.blocks = _blocks(ran)
        self.block_of = {offset: start for start, offsets in self.blocks.items() for offset in offsets}
        self.successors = {start: self._following(offsets[-1]) for start, offsets in self.blocks.items()}
        reached = {each for following in self.successors.values() for each in following}
        entry, *self._unreached = [
            start for start in self.blocks if start == min(ran) or start not in reached
        ]
        for start, offsets in self.blocks.items():
            if ran[offsets[-1]].work.is_switch:
                self.successors[start] = self._unreached
        self._entry = entry
        self.cycles = self._nested()
        """An outer one comes before those in it."""
        self.cycle_of = {block: cycle for cycle in self.cycles for block in cycle.blocks}
        """The innermost one, by block."""
        for start, cycle in sorted(self.cycle_of.items()):
            cycle.own += self.blocks[start]

    def _following(self, offset: int) -> list[int]:
        return [each for each in _next(offset, self.ran[offset].work) if each in self.blocks]

    def _nested(self) -> list[Cycle]:
        """A loop is a strongly connected part. Those inside it are what stays so without its header."""
        cycles: list[Cycle] = []
        pending: list[tuple[set[int], Cycle | None]] = [(set(self.blocks), None)]
        while pending:
            blocks, parent = pending.pop()
            graph = self._graph.subgraph([self._numbers[each] for each in sorted(blocks)])
            starts = graph.nodes()
            for nodes in rustworkx.strongly_connected_components(graph):
                members = {starts[node] for node in nodes}
                if len(nodes) == 1 and not graph.has_edge(nodes[0], nodes[0]):
                    continue
                ways_in = [each for each in members if not self._predecessors[each] <= members]
                cycle = Cycle(
                    max(sorted(ways_in or members), key=self.executions), members, parent, len(ways_in) == 1
                )
                cycles.append(cycle)
                pending.append((members - {cycle.header}, cycle))
                if parent:
                    parent.is_innermost = False
        return cycles

    @cached_property
    def _numbers(self) -> dict[int, int]:
        """Of the blocks' nodes, by rising offset."""
        return {start: number for number, start in enumerate(self.blocks)}

    @cached_property
    def _graph(self) -> Any:
        numbers = self._numbers
        graph: Any = rustworkx.PyDiGraph()
        graph.add_nodes_from(list(numbers))
        graph.add_edges_from_no_data(
            [(numbers[start], numbers[each]) for start in numbers for each in self.successors[start]]
        )
        return graph

    @cached_property
    def _predecessors(self) -> dict[int, set[int]]:
        """The function's caller counts as block -1."""
        found: dict[int, set[int]] = {start: set() for start in self.blocks}
        found[self._entry].add(-1)
        for start, following in self.successors.items():
            for each in following:
                found[each].add(start)
        return found

    def has_one_way_in(self, block: int) -> bool:
        return len(self._predecessors[block]) == 1

    def executions(self, offset: int) -> int:
        return self.ran[offset].executions

    def deciding(self, cycle: Cycle) -> Iterator[int]:
        """Its own jumps that leave it or start it anew."""
        for offset in cycle.own:
            work = self.ran[offset].work
            following = (self.block_of.get(each) for each in _next(offset, work))
            if work.jump is not None and any(
                each == cycle.header or each not in cycle.blocks for each in following
            ):
                yield offset

    def branches(self, cycle: Cycle) -> Iterator[tuple[int, list[int | None]]]:
        """Its own that have two ways, with the block at each; None for code that never ran."""
        for offset in cycle.own:
            if len(ways := _next(offset, self.ran[offset].work)) > 1:
                yield offset, list(map(self.block_of.get, ways))

    def guarded(self, cycle: Cycle) -> Iterator[int]:
        """Its own that some way round it leaves out."""
        if cycle.has_one_way_in and len(cycle.blocks) > 1:
            lasts = self._predecessors[cycle.header] & cycle.blocks
            certain = cycle.blocks.intersection(*map(self.dominators, lasts))
            yield from (each for each in cycle.own if self.block_of[each] not in certain)

    def entries(self, blocks: set[int]) -> int | None:
        """How often the flow came to these blocks, or to the last one that lies on the way to them all."""
        chains = [self.dominators(block) for block in blocks]
        common = [each for each in chains[0] if all(each in chain for chain in chains)]
        if not common:
            return None
        cycle = self.cycle_of.get(common[0])
        if common[0] not in blocks or cycle is None or cycle.header != common[0]:
            return self.executions(common[0])
        # Each of these counts at least every entry.
        before = [each for each in self._predecessors[cycle.header] if each not in cycle.blocks]
        after = {each for block in cycle.blocks for each in self.successors[block]} - cycle.blocks
        sums = [sum(map(self.executions, each)) for each in (before, after) if each and -1 not in each]
        return min(sums, default=None)

    def dominators(self, block: int) -> list[int]:
        """From the block itself upwards."""
        chain = [block]
        while chain[-1] in self._immediate_dominators:
            chain.append(self._immediate_dominators[chain[-1]])
        return chain

    @cached_property
    def _immediate_dominators(self) -> dict[int, int]:
        starts = list(self.blocks)
        found = rustworkx.immediate_dominators(self._graph, 0)
        return {starts[node]: starts[above] for node, above in found.items() if node != above}


def _next(offset: int, work: OpWork) -> list[int]:
    return [offset + work.length] * work.goes_on + ([] if work.jump is None else [offset + work.jump])


def _blocks(ran: Mapping[int, Ran]) -> dict[int, list[int]]:
    """A change in the count shows a way in that no direct jump does."""
    targets = {offset + each.work.jump for offset, each in ran.items() if each.work.jump is not None}
    blocks: dict[int, list[int]] = {}
    continuation = None
    for offset in sorted(ran):
        work, executions = ran[offset]
        if (offset, executions) != continuation or offset in targets:
            block = blocks[offset] = []
        block.append(offset)
        continuation = (offset + work.length, executions) if work.goes_on and work.jump is None else None
    return blocks
