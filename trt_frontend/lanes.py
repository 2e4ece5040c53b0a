"""SIMD for compiled code: 16 float32 or 4 float64 as one value, with +, -, * and /.

Numba vectorises only long loops, and a patch's row or a pose's derivatives are short. LLVM splits
these values into whatever registers the processor has. Each function's body says what it does, and
the code below it is what is compiled. Arrays must be C-contiguous, and indices are not checked.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from trt_frontend.compiled import brief

Lanes = NDArray[Any]
FLOATS = 16
DOUBLES = 4  # the solvers keep many values at hand, and wider ones would not fit AVX2's registers

_FAST = "reassoc", "contract"
_I8, _I16, _I32 = map(ir.IntType, (8, 16, 32))


def load(array: NDArray[Any], at: int) -> Lanes:
    """`at` counts through the whole array. Bytes become float32."""
    dtype = np.dtype(np.float32) if array.dtype == np.uint8 else array.dtype
    return array.reshape(-1)[at : at + (FLOATS if dtype == np.float32 else DOUBLES)].astype(dtype)


def store(array: NDArray[Any], at: int, values: Lanes) -> None:
    array.reshape(-1)[at : at + len(values)] = values


def total(values: Lanes) -> Any:
    return values.sum()


def quarters(values: Lanes) -> tuple[Any, ...]:
    """Add up every fourth value, from each of the first four."""
    return tuple(values.reshape(-1, 4).sum(axis=0))


def root(values: Lanes) -> Lanes:
    return np.asarray(np.sqrt(values))


def positive(values: Lanes) -> Lanes:
    """Return 1 where a value is above 0, and otherwise 0."""
    return (values > 0).astype(values.dtype)


def clamped(values: Lanes, most: Any) -> Lanes:
    """To between 0 and `most`. NaN becomes 0."""
    return np.asarray(np.fmin(np.fmax(values, 0), most), values.dtype)


def whole(values: Lanes) -> Lanes:
    """Round towards zero. They must fit 32 bits."""
    return np.asarray(np.trunc(values))


def pixel_squares(image: NDArray[np.uint8], rows: Lanes, columns: Lanes) -> tuple[Lanes, ...]:
    """Return the pixels at these whole places, to their right, below, and below to the right."""
    y, x = rows.astype(np.intp), columns.astype(np.intp)
    return tuple(image[y + i, x + j].astype(np.float32) for i in (0, 1) for j in (0, 1))


@brief
def aligned(room: NDArray[Any]) -> NDArray[Any]:
    """Skip the first few entries, fewer than one load's, so that no load spans two cache lines."""
    size = room.itemsize * (DOUBLES if room.itemsize == 8 else FLOATS)
    return room[-np.intp(room.ctypes.data) % size // room.itemsize :]


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.count = dtype, DOUBLES if dtype == types.float64 else FLOATS
        super().__init__(f"Lanes({dtype})")


def _model(manager: Any, own: _LanesType) -> Any:
    element = manager.lookup(own.dtype).get_value_type()
    return models.PrimitiveModel(manager, own, ir.VectorType(element, own.count))


def _define(function: Any, typer: Callable[..., Any], emit: Any, *signatures: Any) -> None:
    type_callable(function)(lambda context: typer)
    for signature in signatures:
        lower_builtin(function, *signature)(emit)


def _dense(array: Any, result: Any) -> Any:
    return result if isinstance(array, types.Array) and array.layout == "C" else None


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any, of: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), of.as_pointer())


def _spread(builder: Any, value: Any, count: int) -> Any:
    empty = ir.VectorType(value.type, count)(None)
    first = builder.insert_element(empty, value, _I32(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_I32, count)(None))


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any, lanes: _LanesType) -> Any:
    if isinstance(kind, _LanesType):
        return value
    return _spread(builder, context.cast(builder, value, kind, lanes.dtype), lanes.count)


def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, vector = signature.args[0], context.get_value_type(signature.return_type)
    stored = ir.VectorType(_I8, FLOATS) if kind.dtype == types.uint8 else vector
    array, at = values
    loaded = builder.load(_address(context, builder, kind, array, at, stored), align=1)
    return loaded if stored is vector else builder.uitofp(loaded, vector)


def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array, at, lanes = values
    builder.store(lanes, _address(context, builder, signature.args[0], array, at, lanes.type), 1)
    return context.get_dummy_value()


def _folded(builder: Any, lanes: Any, count: int) -> list[Any]:
    while (half := lanes.type.count // 2) >= count:
        halves = (ir.VectorType(_I32, half)([*range(at, at + half)]) for at in (0, half))
        lanes = builder.fadd(*(builder.shuffle_vector(lanes, lanes, each) for each in halves))
    return [builder.extract_element(lanes, _I32(n)) for n in range(count)]


def _total(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _folded(builder, values[0], 1)[0]


def _quarters(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return context.make_tuple(builder, signature.return_type, _folded(builder, values[0], 4))


def _root(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    vector = values[0].type
    name = f"llvm.sqrt.v{vector.count}{vector.element.intrinsic_name}"
    kind = ir.FunctionType(vector, [vector])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _positive(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    (lanes,) = values
    return builder.uitofp(builder.fcmp_ordered(">", lanes, lanes.type(None)), lanes.type)


def _clamped(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    lanes, zero = values[0], values[0].type(None)
    most = _as_lanes(context, builder, values[1], signature.args[1], signature.return_type)
    lanes = builder.select(builder.fcmp_ordered(">", lanes, zero), lanes, zero)
    return builder.select(builder.fcmp_ordered("<", lanes, most), lanes, most)


def _integers(builder: Any, lanes: Any) -> Any:
    return builder.fptosi(lanes, ir.VectorType(_I32, lanes.type.count))


def _whole(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.sitofp(_integers(builder, values[0]), values[0].type)


def _pixel_squares(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, (image, rows, columns) = signature.args[0], values
    width = builder.extract_value(context.make_array(kind)(context, builder, image).shape, 1)
    widths = _spread(builder, builder.trunc(width, _I32), FLOATS)
    places = builder.add(builder.mul(_integers(builder, rows), widths), _integers(builder, columns))
    squares = ir.VectorType(_I32, FLOATS)(None)
    for lane in map(_I32, range(FLOATS)):
        at = builder.zext(builder.extract_element(places, lane), width.type)
        pairs = (
            _address(context, builder, kind, image, n, _I16) for n in (at, builder.add(at, width))
        )
        upper, lower = (builder.zext(builder.load(each, align=1), _I32) for each in pairs)
        squares = builder.insert_element(
            squares, builder.or_(upper, builder.shl(lower, _I32(16))), lane
        )
    shifts = (_spread(builder, _I32(8 * n), FLOATS) for n in range(4))  # little-endian
    low = _spread(builder, _I32(255), FLOATS)
    floats = [
        builder.sitofp(builder.and_(builder.lshr(squares, n), low), rows.type) for n in shifts
    ]
    return context.make_tuple(builder, signature.return_type, floats)


def _arithmetic(name: str, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pairs = zip(values, signature.args, strict=True)
    operands = (_as_lanes(context, builder, *each, signature.return_type) for each in pairs)
    return getattr(builder, name)(*operands, flags=_FAST)


def _loaded_type(array: Any, at: Any) -> Any:
    return _dense(array, _LanesType(types.float32 if array.dtype == types.uint8 else array.dtype))


def _stored_type(array: Any, at: Any, values: Any) -> Any:
    return _dense(array, types.none) if values.dtype == array.dtype else None


def _squares_type(image: Any, rows: Any, columns: Any) -> Any:
    return _dense(image, types.UniTuple(rows, 4))


def _common_type(first: Any, second: Any) -> Any:
    kinds = {each for each in (first, second) if not isinstance(each, types.Number)}
    return kinds.pop() if len(kinds) == 1 and isinstance(next(iter(kinds)), _LanesType) else None


register_model(_LanesType)(_model)
_ARRAY, _INDEX, _NUMBER = types.Array, types.Integer, types.Number
_define(load, _loaded_type, _load, (_ARRAY, _INDEX))
_define(store, _stored_type, _store, (_ARRAY, _INDEX, _LanesType))
_define(total, lambda values: values.dtype, _total, (_LanesType,))
_define(quarters, lambda values: types.UniTuple(values.dtype, 4), _quarters, (_LanesType,))
_define(root, lambda values: values, _root, (_LanesType,))
_define(positive, lambda values: values, _positive, (_LanesType,))
_define(clamped, lambda values, most: values, _clamped, (_LanesType, _NUMBER))
_define(whole, lambda values: values, _whole, (_LanesType,))
_define(pixel_squares, _squares_type, _pixel_squares, (_ARRAY, _LanesType, _LanesType))
for _name in "add", "sub", "mul", "truediv":
    for _function in getattr(operator, _name), getattr(operator, f"i{_name}"):
        _operands = (_LanesType, _LanesType), (_LanesType, _NUMBER), (_NUMBER, _LanesType)
        _define(_function, _common_type, partial(_arithmetic, f"f{_name[-3:]}"), *_operands)
