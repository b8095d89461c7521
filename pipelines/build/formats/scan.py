"""Compiled steps over the bytes of a block, which the parsers share.

A block ends in PADDING, so that every scan meets a line feed and may look 32 bytes past it.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from igb.pipelines.compiled import helper
from igb.store.schema import Array

_LANES = 32
PADDING = b"\n" * 2 * _LANES
NEWLINE, RETURN, SPACE, QUOTE, BACKSLASH, COMMA, COLON, ZERO = b'\n\r "\\,:0'
OPEN_OBJECT, CLOSE_OBJECT, OPEN_LIST, CLOSE_LIST = b"{}[]"
FAILED = -1


@intrinsic  # type: ignore[untyped-decorator]
def _first_of(typing: Any, data: Any, at: Any, wanted: Any) -> Any:
    """Return where the first wanted byte is among the 32 from `at`, or 32, in one vector step."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        lanes, index = ir.VectorType(ir.IntType(8), _LANES), ir.IntType(32)
        address = builder.bitcast(builder.gep(array.data, [arguments[1]]), lanes.as_pointer())
        window, found = builder.load(address, align=1), ir.IntType(_LANES)(0)
        for number in range(len(wanted)):
            byte = builder.trunc(builder.extract_value(arguments[2], number), ir.IntType(8))
            single = builder.insert_element(lanes(None), byte, index(0))
            spread = builder.shuffle_vector(single, single, ir.VectorType(index, _LANES)(None))
            equal = builder.bitcast(builder.icmp_unsigned("==", window, spread), found.type)
            found = builder.or_(found, equal)
        return builder.zext(builder.cttz(found, ir.IntType(1)(0)), ir.IntType(64))

    return types.int64(data, types.int64, wanted), generate


@helper
def find(data: Array, at: int, wanted: tuple[int, ...]) -> int:
    """Return the position of the next wanted byte. One of them must be NEWLINE."""
    while True:
        step: int = _first_of(data, at, wanted)
        at += step
        if step < _LANES:
            return at


@helper
def byte(data: Array, at: int) -> int:
    """Return `data[at]` without the test for a negative index."""
    return np.int64(data[np.uint64(at)])  # type: ignore[return-value]


@helper
def skip_spaces(data: Array, at: int) -> int:
    """Return the next position of this line that is not white space."""
    while byte(data, at) <= SPACE and byte(data, at) != NEWLINE:
        at += 1
    return at


@helper
def skip_string(data: Array, at: int) -> int:
    """Return the position after the JSON string that opens at `at`, or FAILED."""
    while True:
        at = find(data, at + 1, (QUOTE, BACKSLASH, NEWLINE))
        if byte(data, at) == QUOTE:
            return at + 1
        if byte(data, at) == NEWLINE or byte(data, at + 1) == NEWLINE:
            return FAILED
        at += 1


@helper
def skip_value(data: Array, at: int) -> int:
    """Return the position after the JSON value at `at`, or FAILED if the line ends first."""
    depth, start = 0, at
    while True:
        first = byte(data, at)
        if first == QUOTE:
            at = skip_string(data, at)
        elif first | 32 == OPEN_OBJECT:  # Brackets and braces differ in that one bit.
            at, depth = at + 1, depth + 1
        elif first | 32 == CLOSE_OBJECT and depth:
            at, depth = at + 1, depth - 1
        else:
            while first > SPACE and first != COMMA and first | 32 != CLOSE_OBJECT and not depth:
                at += 1
                first = byte(data, at)
            return at if at > start and not depth else FAILED
        if at == FAILED or not depth:
            return at
        at = find(data, at, (QUOTE, NEWLINE, OPEN_OBJECT, CLOSE_OBJECT, OPEN_LIST, CLOSE_LIST))


@helper
def _code_unit(data: Array, at: int) -> int:
    value = 0
    for place in range(at, at + 4):
        digit = byte(data, place)
        value = value << 4 | (digit + 9 * (digit >> 6)) & 15
    return value


@helper
def copy_text(data: Array, at: int, stop: int, is_json: bool, out: Array, size: int) -> int:
    """Append text to `out[:size]` as UTF-8, never longer than it came. Return the new size."""
    while at < stop:
        code = byte(data, at)
        at += 1
        if code == BACKSLASH and is_json and at < stop:
            code = byte(data, at)
            at += 1
            if code == ord("u") and at + 4 <= stop:
                code = _code_unit(data, at)
                at += 4
                if code >> 10 == 0x36 and at + 6 <= stop and byte(data, at) == BACKSLASH:
                    low = _code_unit(data, at + 2)
                    if low >> 10 == 0x37 and byte(data, at + 1) == ord("u"):
                        code, at = 0x10000 + ((code & 1023) << 10 | low & 1023), at + 6
                if code >> 11 == 0x1B:  # Half a surrogate pair.
                    code = 0xFFFD
                more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
                lead = 0xFF80 >> more & 0xFF if more else 0
                while more:
                    out[size] = lead | code >> 6 * more & 63
                    size, more, lead = size + 1, more - 1, 0x80
                code = lead | code & 63 if lead else code
            elif code == ord("n"):
                code = NEWLINE
            elif code == ord("r"):
                code = RETURN
            elif code == ord("t"):
                code = 9
            elif code == ord("b"):
                code = 8
            elif code == ord("f"):
                code = 12
        elif code == RETURN:
            continue
        out[np.uint64(size)] = code
        size += code != 0
    return size
