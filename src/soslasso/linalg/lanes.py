"""A sparse column's products with eight vectors at once, which lie side by side so that each entry reads one line."""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 8


def _typed(typing_context: Any, values: Any, rows: Any, start: Any, stop: Any, lanes: Any, top: Any) -> Any:
    # Written as a loop over scalars, this would not be vectorised: numba leaves out the pass that could.
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def address(argument: int, place: Any) -> Any:
            array = context.make_array(signature.args[argument])(context, builder, arguments[argument])
            return builder.gep(array.data, [place])

        line, whole = ir.VectorType(ir.DoubleType(), LANES), cgutils.intp_t
        totals = cgutils.alloca_once_value(builder, line(None))
        with cgutils.for_range_slice(builder, arguments[2], arguments[3], whole(1)) as (at, _):
            row = builder.add(builder.zext(builder.load(address(1, at)), whole), arguments[5])
            found = builder.load(
                builder.bitcast(address(4, builder.mul(row, whole(LANES))), line.as_pointer()), align=8
            )
            value = builder.insert_element(line(None), builder.load(address(0, at)), cgutils.int32_t(0))
            repeated = builder.shuffle_vector(value, value, ir.VectorType(cgutils.int32_t, LANES)(None))
            builder.store(builder.fadd(builder.load(totals), builder.fmul(repeated, found)), totals)
        found = builder.load(totals)
        return cgutils.pack_array(builder, [builder.extract_element(found, whole(lane)) for lane in range(LANES)])

    result = numba.types.UniTuple(numba.float64, LANES)
    return result(values, rows, numba.int64, numba.int64, lanes, numba.int64), generate


# Inside a kernel: sparse_lanes(values, rows, start, stop, lanes, top) adds up values[at] * lanes[top + rows[at]].
sparse_lanes: Any = intrinsic(_typed)
