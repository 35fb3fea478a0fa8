"""Describes instructions to the runtime, in the structures of `form.h`."""

import struct
from collections import Counter
from collections.abc import Callable

from profroof.collectors.isa.work import LOADED, STORED
from profroof.collectors.isa.x86.instruction import RDI, RSI, Access, Instruction, Mask, MaskSource, Transfer
from profroof.collectors.isa.x86.shape import ByteRange, OpShape, register_bytes, register_number, shape_of
from profroof.collectors.trace import layout
from profroof.collectors.trace.x86 import FORM_BYTES
from profroof.data.run import quantities

_HEAD = struct.Struct("<IHH16p8B3H2b2b3B3B4s2H")
_ACCESS = struct.Struct("<iHBBbbBB4s4B")
_ACCESSES = 2
_NONE, _NO_CONDITION = -1, 16
_MASK_SOURCES = [None, MaskSource.OPMASK, MaskSource.SIGNS_8, MaskSource.SIGNS_32, MaskSource.SIGNS_64]
_UNREPEATABLE = frozenset({"rdtsc", "rdtscp", "rdrand", "rdseed", "pause"})
assert _HEAD.size + _ACCESSES * _ACCESS.size == FORM_BYTES


def describe(code: bytes, number_of: Callable[[dict[str, int]], int]) -> tuple[bytes, bytes] | str:
    """The key and the form of the first instruction, or else what it uses that cannot be followed.

    `number_of` numbers a worth.
    """
    shape = shape_of(code)
    if isinstance(shape, str):
        return shape
    instruction, step = shape.instruction, shape.step
    string, lanes = instruction.string, instruction.arithmetic_mask
    string_moves = (instruction.changed >> RSI & 1) + (instruction.changed >> RDI & 1)
    accesses = list(zip(instruction.accesses, shape.factors, strict=True))[:_ACCESSES]
    head = _HEAD.pack(
        0,
        number_of(_worth(instruction)),
        number_of(dict(instruction.arithmetic.per_lane) if instruction.arithmetic and lanes else {}),
        shape.key,
        len(instruction.code),
        layout.Flow[instruction.flow.name],
        _NO_CONDITION if shape.condition is None else shape.condition,
        instruction.target is not None,
        *shape.operand,
        *(instruction.flags_read, instruction.flags_written),
        *(instruction.registers, instruction.changed, instruction.overwritten),
        *(_register(instruction.target_register), _register(shape.far_base)),
        *((step.register, step.sign, step.is_wide, *step.field) if step else (_NONE, 0, 0, *ByteRange())),
        *((string.element_bytes, string_moves - string.writes, string.writes) if string else (0, 0, 0)),
        _mask(lanes),
        instruction.arithmetic is not None,
        len(accesses),
    )
    form = head + b"".join(_access(shape, access, factor) for access, factor in accesses)
    return shape.key, form.ljust(FORM_BYTES, b"\0")


def _register(number: int | None) -> int:
    return _NONE if number is None else number


def _mask(mask: Mask | None) -> bytes:
    if mask is None:
        return b""
    source = _MASK_SOURCES.index(mask.source)
    return bytes([source, register_number(mask.register), register_bytes(mask.register), mask.lanes])


def _access(shape: OpShape, access: Access, factor: int) -> bytes:
    address, index = access.address, access.vector_index
    is_relative = shape.far_base is not None and factor != 0
    traits = (
        *(access.reads, access.writes, access.streaming),
        *(address.thread_local, address.truncated, is_relative, access.contiguous),
    )
    return _ACCESS.pack(
        0 if is_relative else address.displacement,
        access.size,
        sum(trait << bit for bit, trait in enumerate(traits)),
        factor,
        *(_register(address.base), _register(address.index_register), address.scale),
        access.elements,
        _mask(access.mask),
        *(
            (
                register_number(index.register),
                register_bytes(index.register),
                index.element_bytes,
                index.scale,
            )
            if index
            else (0, 0, 0, 0)
        ),
    )


def _worth(instruction: Instruction) -> dict[str, int]:
    """Of one execution, without what depends on a mask or on a string's length."""
    worth = Counter({quantities.INSTRUCTIONS: 1})
    for access in instruction.accesses:
        if access.mask is None:
            worth[LOADED] += access.size * access.reads
            worth[STORED] += access.size * access.writes
            worth[quantities.ACCESSES] += access.reads + access.writes
            worth[layout.MOVING] += not access.address.is_fixed
    if (arithmetic := instruction.arithmetic) and not instruction.arithmetic_mask:
        worth.update({quantity: each * arithmetic.lanes for quantity, each in arithmetic.per_lane})
    masks = [instruction.arithmetic_mask, *(access.mask for access in instruction.accesses)]
    is_indirect = instruction.flow == Transfer.JUMP and instruction.target is None
    worth[quantities.uncounted(instruction.mnemonic)] = instruction.uncounted
    worth[layout.UNREPEATABLE] = instruction.mnemonic in _UNREPEATABLE
    worth[layout.SPINS] = instruction.mnemonic == "pause"
    worth[layout.TRANSFERS] = is_indirect or instruction.flow in (Transfer.CALL, Transfer.RETURN)
    worth[layout.MEASUREMENTS] = sum(map(bool, masks)) + bool(instruction.string)
    return {name: int(amount) for name, amount in worth.items() if amount}
