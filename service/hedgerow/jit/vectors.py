"""A dot product that uses the processor's vectors, and gives the same bits on every processor.

The compiler would vectorise a sum only if allowed to reorder it, and would then order it by the vectors that it found.
"""

# mypy: allow-untyped-decorators

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

LANES = 8
_FLOATS, _MASK, _PLACES = (ir.VectorType(kind, LANES) for kind in (ir.DoubleType(), ir.IntType(1), ir.IntType(32)))


def _shuffled(builder: Any, vector: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(_PLACES, places))


@intrinsic
def dot(_: Any, first: Any, second: Any, count: Any) -> Any:
    """In kernels: the sum of the products of two arrays' first ``count`` words, unchecked."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        starts = [context.make_array(signature.args[at])(context, builder, arguments[at]).data for at in range(2)]
        zeros, count = ir.Constant(_FLOATS, [0.0] * LANES), arguments[2]
        shape = ir.FunctionType(_FLOATS, [starts[0].type, cgutils.int32_t, _MASK, _FLOATS])
        load = cgutils.get_or_insert_function(builder.module, shape, f"llvm.masked.load.v{LANES}f64.p0")

        def products(place: Any, mask: Any) -> Any:
            both = (builder.call(load, [builder.gep(it, [place]), cgutils.int32_t(8), mask, zeros]) for it in starts)
            return builder.fmul(*both)

        whole = builder.and_(count, count.type(-LANES))
        left = builder.trunc(builder.sub(count, whole), cgutils.int32_t)
        left = _shuffled(builder, builder.insert_element(_PLACES(None), left, cgutils.int32_t(0)), [0] * LANES)
        last = products(whole, builder.icmp_signed("<", ir.Constant(_PLACES, list(range(LANES))), left))
        sums = cgutils.alloca_once_value(builder, last)
        with cgutils.for_range_slice(builder, count.type(0), whole, count.type(LANES)) as (place, _):
            builder.store(builder.fadd(builder.load(sums), products(place, ir.Constant(_MASK, [1] * LANES))), sums)
        total = builder.load(sums)
        for apart in (4, 2, 1):
            total = builder.fadd(total, _shuffled(builder, total, [lane ^ apart for lane in range(LANES)]))
        return builder.extract_element(total, cgutils.int32_t(0))

    return types.float64(first, second, types.intp), build
