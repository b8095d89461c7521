"""The inner loop of the sparse product: a weighted sum of rows that stays in vector registers.

Numba would store the running sum after every row, which halves the rate.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from igb.loaders.compiling import intrinsic

# Eight AVX2 registers: enough independent sums to keep two multiply-add units busy.
LANES = 64
_FUSED = ("contract",)


@intrinsic
def add_rows(context: Any, total: Any, x: Any, rows: Any, weights: Any, n: Any) -> Any:
    """Add `weights[i] * x[rows[i]]` to `total` for each `i < n`. Rows are LANES wide.

    All but `n` are addresses: `rows` of int64, and the others of float32.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        total, x, rows, weights, n = arguments
        number = ir.FloatType()
        vector = ir.VectorType(number, LANES)
        first_lane = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
        total, x = (builder.inttoptr(address, vector.as_pointer()) for address in (total, x))
        weights = builder.inttoptr(weights, number.as_pointer())
        rows = builder.inttoptr(rows, ir.IntType(64).as_pointer())
        running = cgutils.alloca_once_value(builder, builder.load(total, align=4))
        with cgutils.for_range(builder, n) as loop:
            row, weight = (builder.load(builder.gep(at, [loop.index])) for at in (rows, weights))
            weight = builder.insert_element(vector(None), weight, ir.IntType(32)(0))
            weight = builder.shuffle_vector(weight, weight, first_lane)
            values = builder.load(builder.gep(x, [row]), align=4)
            product = builder.fmul(weight, values, flags=_FUSED)
            builder.store(builder.fadd(builder.load(running), product, flags=_FUSED), running)
        builder.store(builder.load(running), total, align=4)

    return types.void(*[types.int64] * 5), generate
