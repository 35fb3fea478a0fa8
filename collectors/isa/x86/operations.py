"""Describes an x86-64 instruction to the time model."""

import re
from functools import cache
from typing import Any

import iced_x86 as iced
from iced_x86 import MemorySizeExt, OpAccess, OpKind, Register, RegisterExt

from profroof.collectors.isa.operation import Kind, Operation
from profroof.collectors.isa.x86.decoder import decode
from profroof.collectors.isa.x86.instruction import RBP, RSP, Instruction, Transfer
from profroof.collectors.isa.x86.names import GENERAL
from profroof.collectors.isa.x86.shape import ANY_ADDRESS

_FIRST_GENERAL, _FLAGS, _FIRST_VECTOR, _FIRST_MASK, _FIRST_OTHER = 1, 17, 18, 50, 58
# The tracer logs a longer access in pieces.
_PIECE_BYTES = 64
_FLOWS = {
    Transfer.BRANCH: Kind.BRANCH,
    Transfer.JUMP: Kind.JUMP,
    Transfer.CALL: Kind.CALL,
    Transfer.RETURN: Kind.RETURN,
    Transfer.SYSCALL: Kind.SLOW,
}
_SUFFIX = "[ps][sdh]"
_KINDS = (
    (r"push|pop|leave", Kind.SAVE),
    (r"prefetch.*", Kind.PREFETCH),
    (r"[lm]fence|cpuid|rdtscp?|rdrand|rdseed|pause|f?x(save|rstor).*|v?ldmxcsr", Kind.SLOW),
    (r"f(sin|cos|sincos|p(a?tan|rem1?)|yl2x.*|2xm1|scale)", Kind.SLOW),
    (r"vp?(gather|scatter).*", Kind.GATHER),
    (rf"v?h?(add|sub|addsub){_SUFFIX}|fi?(add|subr?)p?", Kind.ADD),
    (rf"v?(mul|rcp|rsqrt)(14)?{_SUFFIX}|fi?mulp?", Kind.MULTIPLY),
    (r"vfn?m(add|sub).*|v?dpp[sd]|vdpbf16ps", Kind.FMA),
    (rf"v?div{_SUFFIX}|fi?divr?p?", Kind.DIVIDE),
    (rf"v?sqrt{_SUFFIX}|fsqrt", Kind.ROOT),
    (rf"v?(min|max|cmp){_SUFFIX}", Kind.EXTREME),
    (r"v?u?comis[sdh]|v?ptest|vtestp[sd]|fu?comip?", Kind.COMPARE),
    (r"v?(cvt|round|rndscale).*", Kind.CONVERT),
    (r"v?p(mul|madd|dp|sadbw|clmul).*|v?aes.*", Kind.VECTOR_MULTIPLY),
    (r"v(perm(?!il)|insert[fi]|extract[fi]|p?compress|p?expand|align|shuf[fi]).*", Kind.PERMUTE),
    (
        r"v?(p?(shuf|unpck|align|broadcast|ack)|pmov[sz]x|permil|insert|mov(hl|lh|[hl]p|s[hl]dup|ddup)).*",
        Kind.SHUFFLE,
    ),
    (r"v?mov(?!msk).*|v?lddqu|nop|endbr64|vzeroupper|f(ld|stp?|xch)", Kind.MOVE),
    (r"i?mulx?|crc32|p(dep|ext)|bs[fr]", Kind.INTEGER_MULTIPLY),
    (r"i?div", Kind.INTEGER_DIVIDE),
    (r"add|sub|inc|dec|lea", Kind.INTEGER_ADD),
    (r"cmov.*", Kind.SELECT),
)
_FLOATING = (Kind.ADD, Kind.MULTIPLY, Kind.FMA, Kind.DIVIDE, Kind.ROOT, Kind.EXTREME, Kind.COMPARE)
_ELEMENT_BYTES = {"d": 8, "s": 4, "h": 2}
# With one register twice, these give the same whatever it held.
_IDIOMS = re.compile(r"xor|sub|v?(p?xor|psub|pcmp(eq|gt)).*")
_LONG_CONVERSIONS = {
    code for name, code in vars(iced.Code).items() if "CVT" in name and re.search("_RM?64", name)
}
_INFO = iced.InstructionInfoFactory()


def operation_of(code: bytes) -> Operation:
    instruction = next(decode(code, ANY_ADDRESS))
    decoded, accesses = instruction.decoded, instruction.accesses
    kind = _kind(instruction)
    if kind == Kind.MOVE and instruction.mnemonic == "nop":
        return Operation(kind)
    named = [
        decoded.op_register(at) for at in range(decoded.op_count) if decoded.op_kind(at) == OpKind.REGISTER
    ]
    addressing = [] if instruction.mnemonic == "lea" else [decoded.memory_base, decoded.memory_index]
    sources, results = _registers(instruction, kind, named, addressing)
    vectors = [each for each in named if _number(each) >= _FIRST_VECTOR]
    if vectors and len(vectors) < len(named) and kind in (Kind.MOVE, Kind.INTEGER, Kind.SHUFFLE):
        kind = Kind.TRANSFER
    elif vectors and kind == Kind.INTEGER:
        kind = Kind.VECTOR
    elif kind == Kind.MOVE and len(vectors) > 1 and instruction.mnemonic.endswith(("movss", "movsd")):
        kind = Kind.SHUFFLE
    elif kind == Kind.SHUFFLE and accesses and re.search("broadcast|ddup", instruction.mnemonic):
        kind = Kind.MOVE
    if kind in (Kind.INTEGER, Kind.INTEGER_ADD, Kind.VECTOR) and not (sources or accesses):
        kind = Kind.MOVE
    element = _ELEMENT_BYTES.get(instruction.mnemonic[-1], 8) if kind in _FLOATING else 0
    return Operation(
        kind,
        sources,
        results,
        tuple(filter(None, map(_number, addressing))),
        loads=any(each.reads for each in accesses),
        stores=any(each.writes for each in accesses),
        accesses=sum(1 if each.mask else -(-each.size // _PIECE_BYTES) for each in accesses[:2])
        + bool(instruction.string),
        vector_bytes=_vector_bytes(instruction, vectors),
        element_bytes=element,
        is_in_frame=any(
            each.address.base in (RSP, RBP) and each.address.index_register is None for each in accesses
        ),
        is_indirect=kind in (Kind.JUMP, Kind.CALL) and instruction.target is None,
        vector_registers=sum({1 << RegisterExt.number(each) for each in vectors}),
        masked_lanes=_masked_lanes(instruction),
        converts_long=decoded.code in _LONG_CONVERSIONS,
    )


def _masked_lanes(instruction: Instruction) -> int:
    is_masked = re.fullmatch(r"vp?maskmovp?[sdq]", instruction.mnemonic)
    is_store = is_masked and instruction.decoded.op_kind(0) == OpKind.MEMORY
    return int(MemorySizeExt.element_count(instruction.decoded.memory_size)) if is_store else 0


def _kind(instruction: Instruction) -> Kind:
    if instruction.decoded.has_lock_prefix or (instruction.mnemonic == "xchg" and instruction.accesses):
        return Kind.ATOMIC
    return Kind.STRING if instruction.string else _FLOWS.get(instruction.flow) or _named(instruction.mnemonic)


@cache
def _named(mnemonic: str) -> Kind:
    return next((kind for pattern, kind in _KINDS if re.fullmatch(pattern, mnemonic)), Kind.INTEGER)


def _registers(
    instruction: Instruction, kind: Kind, named: list[Any], addressing: list[Any]
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """A core follows the stack pointer through pushes and calls as it decodes them."""
    decoded, sources, results = instruction.decoded, [], []
    moves_stack = kind in (Kind.SAVE, Kind.CALL, Kind.RETURN)
    for each in _INFO.info(decoded).used_registers() if instruction.mnemonic != "vzeroupper" else ():
        number = _number(each.register)
        if moves_stack and number == _FIRST_GENERAL + RSP:
            continue
        is_read = each.access != OpAccess.WRITE or (number < _FLAGS and RegisterExt.size(each.register) < 4)
        sources += [number] * is_read
        results += [number] * (each.access not in (OpAccess.READ, OpAccess.COND_READ))
    for number in map(_number, addressing):
        if number in sources:
            sources.remove(number)
    if (
        len(named) > 1
        and named[-1] == named[-2]
        and not instruction.accesses
        and _IDIOMS.fullmatch(instruction.mnemonic)
    ):
        sources = []
    if kind in (Kind.DIVIDE, Kind.INTEGER_DIVIDE) and named and not instruction.accesses:
        sources.insert(0, _number(named[-1]))
    sources += [_FLAGS] * bool(decoded.rflags_read and kind != Kind.STRING)
    results += [_FLAGS] * bool(decoded.rflags_modified)
    sources = list(filter(None, sources))
    if kind == Kind.FMA and (order := re.search("(132|213|231)", instruction.mnemonic)):
        at = int(order[1][-1]) - 1
        sources.insert(0, _number(named[at]) if at < len(named) else 0)
    return tuple(dict.fromkeys(sources)), tuple(dict.fromkeys(filter(None, results)))


@cache
def _number(register: Any) -> int:
    """x87's stack turns, which the model does not follow: its registers go by their place in it."""
    if register in GENERAL:
        return _FIRST_GENERAL + int(GENERAL[register])
    for belongs, first in (
        (RegisterExt.is_vector_register, _FIRST_VECTOR),
        (RegisterExt.is_k, _FIRST_MASK),
        (RegisterExt.is_st, _FIRST_OTHER),
    ):
        if register != Register.NONE and belongs(register):
            return first + int(RegisterExt.number(register))
    return 0


def _vector_bytes(instruction: Instruction, vectors: list[Any]) -> int:
    if not vectors:
        return 0
    if scalar := re.fullmatch(r"(?!v?p|vbroadcast).*s([sdh])|v?mov([dq])", instruction.mnemonic):
        return _ELEMENT_BYTES.get(scalar[1], 8)
    widest: int = max(map(RegisterExt.size, vectors))
    if instruction.accesses and instruction.accesses[-1].writes:
        return int(MemorySizeExt.size(instruction.decoded.memory_size)) or widest
    return widest
