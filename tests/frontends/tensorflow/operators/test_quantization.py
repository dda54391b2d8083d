import inspect

import tensorflow as tf

from tests.frontends.tensorflow.operators.cases import IMAGE, MATRIX, X, Y, f32, matches_tensorflow, op
from tests.harness import floats

quantization = tf.quantization
RANGES = ((-1.0, 2.0), (0.5, 2.5), (-2.0, -0.5))
MODES = ("MIN_COMBINED", "MIN_FIRST", "SCALED")
LOWS, HIGHS = f32(-1, 0.3, -2, -0.1), f32(1.1, 2, 0.5, 3)


def quantized(x, dtype=tf.quint8, mode="MIN_FIRST", **attrs):
    return quantization.quantize(x, tf.reduce_min(x), tf.reduce_max(x), dtype, mode, **attrs)


def plain(results):
    """Codes as ordinary integers, with their range."""
    return [tf.bitcast(results[0], results[0].dtype.name[1:]), *results[1:]]


def decoded(results):
    return quantization.dequantize(*results, mode="MIN_FIRST")


def applied(function, *arguments, **attrs):
    return function(**dict(zip(inspect.signature(function).parameters, arguments)), **attrs)


def binary(function, x, y, **attrs):
    (x, *x_range), (y, *y_range) = quantized(x), quantized(y)
    return applied(function, x, y, *x_range, *y_range, **attrs)


def narrowed(sums):
    return applied(op.Requantize, *sums, *applied(op.RequantizationRange, *sums), tf.quint8)


WINDOW = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 2, 1], "padding": "SAME"}

test_quantization = matches_tensorflow(
    {
        "simulated": [
            (
                lambda x: [
                    quantization.fake_quant_with_min_max_args(x, *r, n, f)
                    for r in RANGES
                    for n, f in ((8, False), (8, True), (10, False), (4, True))
                ],
                X,
            ),
            (
                lambda x: [
                    quantization.fake_quant_with_min_max_vars(v, -1.0, 2.0, narrow_range=True) * x for v in (x, Y)
                ],
                X,
            ),
            (
                lambda x: [
                    quantization.fake_quant_with_min_max_args(tf.clip_by_value(x * 20, -end, end), -end, end)
                    for end in (1.0, 2.5, 6.0)
                ],
                X,
            ),
            (
                lambda x, r: [
                    quantization.fake_quant_with_min_max_vars(x, *each) for each in ((r[0], r[1]), (0.0, 0.0))
                ],
                X,
                f32(-1, 2),
            ),
            (
                lambda x: [
                    quantization.fake_quant_with_min_max_vars_per_channel(x, LOWS, HIGHS, n, True) for n in (8, 10)
                ],
                X,
            ),
            (
                lambda x: [
                    op.QuantizeAndDequantizeV2(input=x, input_min=-1, input_max=2, range_given=f) for f in (False, True)
                ],
                X,
            ),
            (lambda x: op.QuantizeAndDequantizeV3(input=x, input_min=LOWS, input_max=HIGHS, num_bits=5, axis=2), X),
            (
                lambda x: op.QuantizeAndDequantizeV4(
                    input=x, input_min=LOWS, input_max=HIGHS, axis=2, signed_input=False, round_mode="HALF_UP"
                ),
                X,
            ),
        ],
        "codes": [
            (lambda x: [plain(quantized(x, dtype, mode)) for dtype in (tf.quint8, tf.qint8) for mode in MODES], X),
            (
                lambda x: [
                    quantization.dequantize(*quantized(x, t, m), m) for t in (tf.quint8, tf.qint8) for m in MODES
                ],
                X,
            ),
            (lambda x: plain(quantized(x, tf.qint8, "SCALED", narrow_range=True, round_mode="HALF_TO_EVEN")), X),
            (
                lambda x: quantization.dequantize(
                    *quantization.quantize(x, LOWS, HIGHS, tf.qint8, "SCALED", axis=2), "SCALED", axis=2
                ),
                X,
            ),
        ],
        "eight bits": [
            (lambda x, y: plain(binary(op.QuantizedMatMul, x, y, transpose_b=True)), MATRIX, Y[0]),
            (lambda x, y: plain(narrowed(binary(op.QuantizedMatMul, x, y, transpose_a=True))), MATRIX, Y[0]),
            (
                lambda x: plain(
                    binary(op.QuantizedConv2D, x, floats(3, 2, 4, 2), strides=[1, 2, 2, 1], padding="SAME")
                ),
                IMAGE,
            ),
            (
                lambda x, y: plain(applied(op.QuantizeDownAndShrinkRange, *binary(op.QuantizedMul, x, y), tf.quint8)),
                X,
                Y,
            ),
            (lambda x: [plain(applied(f, *quantized(x * 3))) for f in (op.QuantizedRelu, op.QuantizedRelu6)], X),
            (
                lambda x: [
                    plain(applied(f, *quantized(x), **WINDOW)) for f in (op.QuantizedMaxPool, op.QuantizedAvgPool)
                ],
                IMAGE,
            ),
            (lambda x: plain(applied(op.QuantizedReshape, quantized(x)[0], [-1, 2], -1.0, 1.0)), X),
            (lambda x, y: plain(applied(op.QuantizedConcat, 1, *zip(quantized(x), quantized(y * 2)))), X, Y),
        ],
    }
)
# The sums' 32 bits are cut to the 24 of a float on the way, at other places than in TensorFlow.
test_quantized_sums = matches_tensorflow(
    {
        "sums": [
            (lambda x, y: decoded(binary(op.QuantizedAdd, x, y)), X, Y),
            (lambda x, y: decoded(binary(op.QuantizedBiasAdd, x, y, out_type=tf.qint32)), X, Y[0, 0]),
        ],
    },
    atol=0.05,
)
