import inspect

import numpy as np
import tensorflow as tf

from tests.frontends.tensorflow.operators.cases import (
    FLAGS,
    INTEGERS,
    MATRIX,
    POSITIVE,
    X,
    Y,
    f32,
    i32,
    matches_tensorflow,
    op,
    sized,
)
from tests.harness import floats, ints


def each(names, *arrays):
    def case(name):
        return (
            lambda *inputs: getattr(op, name)(**dict(zip(inspect.signature(getattr(op, name)).parameters, inputs))),
            *arrays,
        )

    return [case(name) for name in names.split()]


SPECIAL = f32(0, -0.0, 1, -1, np.inf, -np.inf, np.nan)
DIVIDENDS, DIVISORS = i32(-3, -7, -10, 7, 7, -7, 0, 2**30 + 1), i32(3, 3, 3, -2, 2, -2, -5, 3)
BYTES = ints(8, low=0, high=255, dtype=np.uint8)
SHIFTS = i32(0, 1, 2, 3, 7, 1, 31, 30)

test_elementwise = matches_tensorflow(
    {
        "unary": [
            *each("Abs Asinh Atan Ceil Cos Cosh Erf Erfc Exp Expm1 Floor Neg Sign Sin Sinh Square Tan", X),
            *each("Inv Log Log1p Reciprocal Rsqrt Sqrt", POSITIVE),
            *each("Acos Asin Atanh", MATRIX),
            *each("Acosh", POSITIVE + 1),
            *each("Rint Round", f32(-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 1.2)),
            *each("Abs Invert Neg Round Sign Square", INTEGERS),
            *each("IsFinite IsInf IsNan", SPECIAL),
            *each("Digamma Lgamma", f32(0.01, 0.5, 1, 2, 3.7, 40, -0.3, -2.6)),
            *each("LogicalNot", FLAGS),
            (lambda x: tf.math.log(tf.math.erfc(x)), f32(1, 1.6, 3, 6)),
        ],
        "activations": [
            *each("Elu LeakyRelu LogSoftmax Relu Relu6 Selu Sigmoid Softmax Softplus Softsign Tanh", 3 * X),
            *each("Relu Relu6", INTEGERS),
            (lambda x: tf.nn.leaky_relu(x, 2.0), X),
        ],
        "casts": [
            (lambda x: [tf.cast(x, to) for to in (tf.int32, tf.int64, tf.bool, tf.float64)], X),
            (lambda x: [tf.cast(x, to) for to in (tf.float32, tf.bool, tf.int8)], INTEGERS),
            (lambda x: tf.cast(x, tf.float32), FLAGS),
            (lambda x: tf.bitcast(x, tf.int8), BYTES),
            (lambda x: x + tf.bitcast(np.arange(16, dtype=np.uint8).reshape(4, 4), tf.int32), INTEGERS),
        ],
        "arithmetic": [
            *each("Add AddV2 Div FloorDiv FloorMod Maximum Minimum Mod Mul RealDiv Sub", X, Y[0, 0]),
            *each("SquaredDifference TruncateDiv TruncateMod", X, Y),
            *each("Pow", POSITIVE, Y),
            *each("Pow", INTEGERS, np.int32(3)),
            *each("DivNoNan", f32(1, 0, 2), f32(0, 0, 4)),
            *each("MulNoNan", f32(np.inf, np.nan, 2), f32(0, 0, 4)),
            *each("Xdivy Xlog1py Xlogy", f32(0, 0, 2), f32(0, -1, 4)),
            *each("Atan2", f32(0, 0, 0, 1, -1, 1, -1, 2, -2, -0.0), f32(0, 1, -1, 0, 0, 1, -1, -3, 3, -1)),
            (lambda x, y: [tf.add_n([x, y, x]), op.AccumulateNV2(inputs=[x, y], shape=x.shape)], X, Y),
            (lambda x, y: [op.BiasAdd(value=x, bias=y), op.BiasAddV1(value=x, bias=y)], X, Y[0, 0]),
            (lambda x: op.BiasAdd(value=x, bias=f32(1, 2, 3), data_format="NCHW"), X),
            (
                lambda x, y: [
                    op.ClipByValue(t=x, clip_value_min=low, clip_value_max=1.0) for low in (-1.0, tf.minimum(y, 0))
                ],
                X,
                Y,
            ),
        ],
        "integers": [
            *each("Div FloorDiv FloorMod Mod TruncateDiv TruncateMod", DIVIDENDS, DIVISORS),
            (
                lambda x, y: [
                    f(tf.cast(x, tf.int64), tf.cast(y, tf.int64)) for f in (tf.math.floordiv, tf.math.floormod)
                ],
                DIVIDENDS,
                DIVISORS,
            ),
            *each("BitwiseAnd BitwiseOr BitwiseXor Maximum Minimum", INTEGERS, INTEGERS[0, 0]),
            *each("LeftShift RightShift", i32(5, -5, -7, 100, 1, -1, -9, 1), SHIFTS),
            *each("LeftShift RightShift", BYTES, SHIFTS.astype(np.uint8) % 8),
            (lambda x: [x // 3, x // -3, x % 3, tf.shape(x) // 3], DIVIDENDS),
        ],
        "comparisons": [
            *each("Equal Greater GreaterEqual Less LessEqual NotEqual", INTEGERS, INTEGERS[0]),
            *each("ApproximateEqual Equal GreaterEqual LessEqual NotEqual", SPECIAL, SPECIAL),
            *each("Equal LogicalAnd LogicalOr", FLAGS, Y > 0),
            *each("Select SelectV2", FLAGS, X, Y),
            *each("SelectV2", FLAGS, Y > 0, Y > 1),
            *each("Select", np.array([True, False, False]), floats(3, 3), floats(3, 3, seed=1)),
            *each("Select", np.True_, X, Y),
            (lambda x: tf.where(x > 0, tf.sqrt(x), 0), X),
            (lambda x: op.Equal(x=sized(x, 4, 6), y=MATRIX, incompatible_shape_error=False), X),
        ],
        "reductions": [
            (
                lambda x: [
                    f(input=x, axis=[0, -1]) for f in (op.EuclideanNorm, op.Max, op.Mean, op.Min, op.Prod, op.Sum)
                ],
                X,
            ),
            (
                lambda x: [f(input=x, axis=1, keep_dims=True) for f in (op.Max, op.Mean, op.Min, op.Prod, op.Sum)],
                INTEGERS,
            ),
            (lambda x: [tf.reduce_sum(x, []), tf.reduce_sum(x), tf.reduce_mean(x[0, 0, 0])], X),
            (lambda x: [f(x, axis) for f in (tf.reduce_all, tf.reduce_any) for axis in (0, None)], FLAGS),
            (lambda x: [tf.reduce_all(x[:0], 0), tf.reduce_any(x[:0], 0)], FLAGS),
            (lambda x, axes: tf.reduce_sum(x, sized(axes, 2), keepdims=True), X, i32(0, 2)),
            (lambda x: [tf.argmax(x, 1), tf.argmin(x, -1, tf.int32), tf.argmax(x > 0, 2)], INTEGERS),
            (lambda x: [f(x, 1, flag, flag) for f in (tf.cumsum, tf.math.cumprod) for flag in (False, True)], X),
            (lambda x: [tf.math.cumulative_logsumexp(x, 1, flag, flag) for flag in (False, True)], X),
            (lambda x: tf.nn.l2_loss(x), X),
        ],
    }
)
