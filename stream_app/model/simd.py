"""A vector of `LANES` floats for numba kernels, which cannot vectorise a recurrence by themselves.

These are LLVM's portable vectors: it maps them to the registers that the processor has, or to scalars.
Nothing is fused or reordered, so each lane holds exactly what scalar code would compute, on any processor.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LANES = 16  # four AVX2 registers: enough independent work to hide latency, few enough not to spill

Operation = Callable[..., Any]
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _VectorType(types.Type):  # type: ignore[misc]
    pass


_vector = _VectorType("Vector")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, array: Any, index: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _VECTOR.as_pointer())


def _load(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, *arguments), align=8, typ=_VECTOR)

    return _vector(array, types.intp), emit


def _store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, *arguments[:2]), align=8)
        return context.get_dummy_value()

    return types.void(array, types.intp, _vector), emit


def _splat(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        index = ir.IntType(32)
        first = builder.insert_element(_VECTOR(ir.Undefined), arguments[0], index(0))
        return builder.shuffle_vector(first, first, ir.VectorType(index, LANES)(None))

    return _vector(types.float64), emit


def _lanewise(instructions: Callable[[Any, Any, Any], Any]) -> Operation:
    def define(_: Any, a: Any, b: Any) -> Any:
        return _vector(_vector, _vector), lambda context, builder, signature, ab: instructions(builder, *ab)

    operation: Operation = intrinsic(define)
    return operation


def _squared_difference(builder: Any, a: Any, b: Any) -> Any:
    difference = builder.fsub(a, b)
    return builder.fmul(difference, difference)


load: Operation = intrinsic(_load)  # load(array, i) is array[i : i + LANES], with no bounds check
store: Operation = intrinsic(_store)  # store(array, i, vector) writes the same place
splat: Operation = intrinsic(_splat)  # splat(x) has x in every lane
add = _lanewise(lambda builder, a, b: builder.fadd(a, b))
minimum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
squared_difference = _lanewise(_squared_difference)
