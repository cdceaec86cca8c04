"""Vectors of one processor register, for kernels whose loops are too short for the compiler to do well.

    size(array)                 how many of the array's entries make a vector
    load(array, at)             the vector from this entry of a contiguous array. No bound is checked
    load_as(array, at, like)    the same, widened to the type of another array
    transpose(array, starts, at, out)   the square of the vectors at `starts + at`, column by column
    store(array, at, vector)
    prefetch(array, at)         starts to bring this entry's cache line in from memory
    fill(array, number)         a vector like those of the array, with the number in every entry
    first(vector, count)        with zeros from entry `count` on
    total(vector), sqrt(vector), minimum(one, other), maximum(one, other), and + − * /

They are plain LLVM vectors, which any processor runs. They are defined when a kernel first uses one, so
that importing this does not import Numba.
"""

import operator
from functools import cache
from typing import Any

import numpy as np

from federated.compiled import kernel

LINE = 16  # float32 entries in a cache line, and in the widest vector


@kernel
def aligned(count: int, like: np.ndarray) -> np.ndarray:
    """An empty array that starts on a cache line, and is followed by room for a vector to overhang."""
    buffer = np.empty(count + 2 * LINE, like.dtype)
    skipped = (-np.int64(buffer.ctypes.data) % 64) // buffer.itemsize
    buffer[skipped + count :] = 0
    return buffer[skipped : skipped + count]


def __getattr__(name: str) -> Any:
    if name.startswith("_") or name not in _operations():
        raise AttributeError(name)
    return _operations()[name]


@cache
def _operations() -> dict[str, Any]:
    from llvmlite import ir
    from numba import extending, types
    from numba.core import cgutils, config, registry
    from numba.core.codegen import get_host_cpu_features

    chosen = config.CPU_FEATURES  # type: ignore[attr-defined]
    features = get_host_cpu_features() if chosen is None else chosen
    bits = 512 if "+avx512f" in features else 256
    index = ir.IntType(32)

    class Vector(types.Type):
        def __init__(self, dtype: Any) -> None:
            self.dtype, self.count = dtype, bits // dtype.bitwidth
            super().__init__(f"Vector({dtype})")

    @extending.register_model(Vector)
    class Model(extending.models.PrimitiveModel):
        def __init__(self, manager: Any, vector: Vector) -> None:
            entry = manager.lookup(vector.dtype).get_value_type()
            super().__init__(manager, vector, ir.VectorType(entry, vector.count))

    def address(context: Any, builder: Any, array: Any, values: Any) -> Any:
        assert array.layout == "C", "Vectors need a contiguous array."
        start = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        return builder.bitcast(start, context.get_value_type(Vector(array.dtype)).as_pointer())

    def repeated(builder: Any, value: Any, count: int) -> Any:
        vector = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, index(0))
        return builder.shuffle_vector(vector, vector, ir.VectorType(index, count)(None))

    def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
        vector = values[-1].type
        name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
        signature = ir.FunctionType(result, [value.type for value in values])
        function = cgutils.get_or_insert_function(builder.module, signature, name)
        return builder.call(function, values, fastmath=("reassoc",))

    def size(_: Any, array: Any) -> Any:
        return types.intp(array), lambda c, *_: c.get_constant(types.intp, Vector(array.dtype).count)

    def load(_: Any, array: Any, at: Any) -> Any:
        signature = Vector(array.dtype)(array, types.intp)
        return signature, lambda c, b, _, values: b.load(address(c, b, array, values), align=1)

    def load_as(_: Any, array: Any, at: Any, like: Any) -> Any:
        def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            wide = context.get_value_type(signature.return_type)
            narrow = ir.VectorType(context.get_value_type(array.dtype), wide.count)
            place = builder.bitcast(address(context, builder, array, values), narrow.as_pointer())
            return builder.fpext(builder.load(place, align=1), wide)

        return Vector(like.dtype)(array, types.intp, like), code

    def transpose(_: Any, array: Any, starts: Any, at: Any, out: Any) -> Any:
        def code(context: Any, builder: Any, _: Any, values: Any) -> None:
            count, rows = Vector(array.dtype).count, []
            first = context.make_array(starts)(context, builder, values[1]).data
            for row in range(count):
                start = builder.add(builder.load(builder.gep(first, [index(row)])), values[2])
                rows.append(builder.load(address(context, builder, array, (values[0], start)), align=1))
            half = count // 2
            zips = [[side + i // 2 + count * (i % 2) for i in range(count)] for side in (0, half)]
            for _ in range(count.bit_length() - 1):  # so many perfect shuffles make a transposition
                rows = [
                    builder.shuffle_vector(one, other, ir.VectorType(index, count)(order))
                    for one, other in zip(rows[:half], rows[half:], strict=True)
                    for order in zips
                ]
            for row, vector in enumerate(rows):
                builder.store(
                    vector, address(context, builder, out, (values[3], index(row * count))), align=1
                )

        return types.none(array, starts, types.intp, out), code

    def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
        def code(context: Any, builder: Any, _: Any, values: Any) -> None:
            builder.store(values[2], address(context, builder, array, values), align=1)

        return types.none(array, types.intp, vector), code

    def prefetch(_: Any, array: Any, at: Any) -> Any:
        def code(context: Any, builder: Any, _: Any, values: Any) -> None:
            place = builder.bitcast(address(context, builder, array, values), cgutils.voidptr_t)
            signature = ir.FunctionType(ir.VoidType(), [place.type, index, index, index])
            function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
            builder.call(function, [place, index(0), index(3), index(1)])  # data, to be read and kept

        return types.none(array, types.intp), code

    def fill(_: Any, array: Any, number: Any) -> Any:
        vector = Vector(array.dtype)
        return vector(array, array.dtype), lambda _c, b, _s, values: repeated(b, values[1], vector.count)

    def first(_: Any, vector: Any, count: Any) -> Any:
        def code(_c: Any, builder: Any, _s: Any, values: Any) -> Any:
            places = ir.VectorType(index, vector.count)(list(range(vector.count)))
            kept = builder.icmp_signed("<", places, repeated(builder, values[1], vector.count))
            return builder.select(kept, values[0], values[0].type(None))

        return vector(vector, types.int32), code

    def total(_: Any, vector: Any) -> Any:
        def code(_c: Any, builder: Any, _s: Any, values: Any) -> Any:
            entry = values[0].type.element
            return call(builder, "vector.reduce.fadd", entry, entry(0), values[0])

        return vector.dtype(vector), code

    def sqrt(_: Any, vector: Any) -> Any:
        return vector(vector), lambda _c, b, _s, values: call(b, "sqrt", values[0].type, values[0])

    def binary(code: Any) -> Any:
        def typed(_: Any, one: Any, other: Any) -> Any:
            return one(one, other), lambda _c, builder, _s, values: code(builder, *values)

        return extending.intrinsic(typed)

    def overload(symbol: Any, instruction: str) -> None:
        apply = binary(lambda b, one, other: getattr(b, instruction)(one, other, flags=("contract",)))

        @extending.overload(symbol, strict=False)
        def _(one: Any, other: Any) -> Any:
            if isinstance(one, Vector) and one == other:
                return lambda one, other: apply(one, other)
            return None

    for name, instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
        overload(getattr(operator, name), instruction)
    named = size, load, load_as, transpose, store, prefetch, fill, first, total, sqrt
    operations = {function.__name__: extending.intrinsic(function) for function in named} | {
        "minimum": binary(lambda b, one, other: b.select(b.fcmp_ordered("<", one, other), one, other)),
        "maximum": binary(lambda b, one, other: b.select(b.fcmp_ordered(">", one, other), one, other)),
    }
    registry.cpu_target.typing_context.refresh()  # since a kernel is being compiled already
    return operations
