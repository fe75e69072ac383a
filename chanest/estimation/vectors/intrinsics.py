"""Steps of `compiled` that numba would not vectorise: a short matrix product, exp and log.

They are in LLVM's portable vector types. numba's own loop for the product makes the estimate twice as slow.
numba renews its cache by the caller's file, so touch `compiled.py` after a change here.
"""

from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from chanest.estimation.backends.cpu.kernels import kernel

WIDTH, DEPTH = 32, 4
"""A product takes this many columns of this many rows at a time, and its matrix is padded to multiples."""
_F, _INDEX, _VECTOR = np.float32, ir.IntType(64), ir.VectorType(ir.FloatType(), WIDTH)


def _product(_: Any, vector: Any, first: Any, matrices: Any, k: Any, out: Any, start: Any) -> Any:
    """out[start:] = vector[first:] @ matrices[k], for contiguous float32 arrays. Nothing checks bounds."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector, matrices, out = (
            context.make_array(signature.args[at])(context, builder, arguments[at]) for at in (0, 2, 4)
        )
        first, k, start = arguments[1::2]
        rows, columns = (builder.extract_value(matrices.shape, axis) for axis in (1, 2))

        def vector_at(array: Any, index: Any) -> Any:
            return builder.bitcast(builder.gep(array.data, [index]), _VECTOR.as_pointer())

        with cgutils.for_range_slice(builder, _INDEX(0), columns, _INDEX(WIDTH)) as (column, _):
            sums = [cgutils.alloca_once(builder, _VECTOR) for _ in range(DEPTH)]
            for total in sums:
                builder.store(_VECTOR(None), total)
            with cgutils.for_range_slice(builder, _INDEX(0), rows, _INDEX(DEPTH)) as (top, _):
                for offset, total in enumerate(sums):
                    row = builder.add(top, _INDEX(offset))
                    scalar = builder.load(builder.gep(vector.data, [builder.add(first, row)]))
                    lane = builder.insert_element(_VECTOR(None), scalar, _INDEX(0))
                    factor = builder.shuffle_vector(lane, lane, ir.VectorType(ir.IntType(32), WIDTH)(None))
                    place = builder.add(builder.mul(builder.add(builder.mul(k, rows), row), columns), column)
                    term = builder.fmul(
                        factor, builder.load(vector_at(matrices, place), align=4), flags=["contract"]
                    )
                    builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
            whole = builder.load(sums[0])
            for total in sums[1:]:
                whole = builder.fadd(whole, builder.load(total))
            builder.store(whole, vector_at(out, builder.add(start, column)), 4)

    return types.void(vector, types.int64, matrices, types.int64, out, types.int64), generate


def _bitcast(source: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target))

    return intrinsic(lambda _, value: (target(source), generate))


product: Any = intrinsic(_product)
as_float, as_bits = _bitcast(types.int32, types.float32), _bitcast(types.float32, types.int32)


@kernel
def exp(x: Any) -> Any:
    """For a float32 x ≤ 0, to a relative 6e-5."""
    octaves = max(x, _F(-40)) * _F(1.442695041)
    whole = np.int32(octaves - _F(0.5))
    r = (octaves - _F(whole)) * _F(0.693147181)
    series = _F(1) + r * (_F(1) + r * (_F(1 / 2) + r * (_F(1 / 6) + r * _F(1 / 24))))
    return series * as_float(np.int32((whole + 127) << 23))


@kernel
def log(x: Any) -> Any:
    """For a float32 x ≥ 1, to 2e-6."""
    bits = as_bits(x)
    whole = np.int32((bits - 0x3F3504F3) >> 23)  # the rest lies between √½ and √2
    rest = as_float(np.int32(bits - (whole << 23)))
    r = (rest - _F(1)) / (rest + _F(1))
    return _F(whole) * _F(0.693147181) + r * (_F(2) + r * r * (_F(2 / 3) + r * r * _F(2 / 5)))
