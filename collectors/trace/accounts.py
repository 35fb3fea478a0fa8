"""What the code behind each of the runtime's accounts is, and what one execution of it is worth."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from profroof.collectors.trace.forms import Forms
from profroof.collectors.trace.layout import SOURCE, SOURCE_FIELDS, Header, Trait
from profroof.collectors.trace.shared_file import SharedFile
from profroof.collectors.trace.x86 import FORM_BYTES

Table = NDArray[np.int64]
_SOURCE = np.dtype(list(zip(SOURCE_FIELDS, ("<" + code for code in SOURCE.format[1:]), strict=True)))
_FORM = np.dtype(
    {"names": ["worth", "lane_worth"], "formats": ["<u2"] * 2, "offsets": [4, 6], "itemsize": FORM_BYTES}
)


@dataclass
class Accounts:
    """Columns, with a row for each account that ran."""

    paths: list[str]
    files: Table
    offsets: Table
    lengths: Table
    """In instructions. That of a masked instruction's lanes is 0."""
    names: list[str]
    worths: NDArray[np.int32]
    """What each execution adds to each of `names`."""
    firsts: Table
    instructions: NDArray[np.uint16]
    """From an account's first on, the row of each of its instructions in `single_worths`."""
    single_worths: Table

    def column(self, name: str) -> Table:
        return (
            self.worths[:, self.names.index(name)].astype(np.int64)
            if name in self.names
            else np.zeros_like(self.files)
        )

    def worth(self, row: int) -> dict[str, int]:
        return self._named(self.worths[row])

    def worth_of_part(self, row: int, instructions: range) -> dict[str, int]:
        own = self.instructions[self.firsts[row] + instructions.start : self.firsts[row] + instructions.stop]
        return self._named(self.single_worths[own].sum(0))

    def _named(self, amounts: NDArray[np.integer[Any]]) -> dict[str, int]:
        return {name: amount for name, amount in zip(self.names, amounts.tolist(), strict=True) if amount}


def read_sources(shared: SharedFile, numbers: Table) -> NDArray[Any]:
    content = shared.read_bytes(Header.BLOCKS, shared.read(Header.ACCOUNTS_USED) * SOURCE.size)
    return np.frombuffer(content, _SOURCE)[numbers]


def read(shared: SharedFile, forms: Forms, paths: list[str], numbers: Table) -> Accounts:
    sources = read_sources(shared, numbers)
    counts, is_lanes = sources["instructions"].astype(np.int64), sources["traits"] & Trait.LANES != 0
    firsts = np.cumsum(counts) - counts
    places = np.repeat(sources["first"] - firsts, counts) + np.arange(counts.sum())
    every_form = np.frombuffer(shared.read_bytes(Header.INSTRUCTIONS, 4 * (int(places.max()) + 1)), np.uint32)
    table, own = np.frombuffer(forms.table(), _FORM), every_form[places]
    instructions = np.where(np.repeat(is_lanes, counts), table["lane_worth"][own], table["worth"][own])
    used = np.flatnonzero(np.bincount(instructions)).tolist()
    names = list(dict.fromkeys(name for number in used for name in forms.worths[number]))
    single = np.array([[worth.get(name, 0) for name in names] for worth in forms.worths], np.int64)
    worths = np.empty((len(numbers), len(names)), np.int32)
    for index, column in enumerate(single.T):
        worths[:, index] = np.add.reduceat(column[instructions], firsts)
    files, offsets = sources["file"].astype(np.int64), sources["offset"].astype(np.int64)
    return Accounts(paths, files, offsets, counts * ~is_lanes, names, worths, firsts, instructions, single)
