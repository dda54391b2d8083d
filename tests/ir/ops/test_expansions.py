"""Expansions against onnxruntime's own kernels, on what ONNX's cases leave out."""

import numpy as np
import onnx
import pytest

import nnport
from nnport.errors import Unsupported
from nnport.ir import Builder, dtypes
from nnport.ir.ops import signatures
from nnport.ir.ops.registry import expand
from tests.harness import assert_close, check, floats, ints, load, load_onnx, onnx_model

MICROSOFT = "com.microsoft"
U8, I8, I32, I64 = np.uint8, np.int8, np.int32, np.int64


def case(kind, *inputs, outputs=1, **attrs):
    return pytest.param(kind, inputs, attrs, outputs, id=kind.rpartition(".")[2])


def ms(op_type, *inputs, **keywords):
    return case(f"{MICROSOFT}.{op_type}", *inputs, **keywords)


def ml(op_type, *inputs, **keywords):
    return case(f"ai.onnx.ml.{op_type}", *inputs, **keywords)


def f(*shape, seed=0):
    return floats(*shape, seed=seed)


def u8(*shape, seed=0):
    return ints(*shape, low=0, high=255, seed=seed, dtype=U8)


def i8(*shape):
    return ints(*shape, low=-60, high=60, dtype=I8)  # Larger ones saturate in some of onnxruntime's kernels.


def q(scale, zero, dtype=U8):
    return np.array(scale, np.float32), np.array(zero, dtype)


def scales(*shape):
    return floats(*shape, low=0.01, high=0.02)


X, IMAGE, LEVELS = f(2, 3, 8), f(1, 2, 5, 6), u8(1, 3, 5, 6)
KEY, VALUE, PAST = f(2, 3, 8, seed=1), f(2, 3, 8, seed=2), (f(2, 2, 2, 4), f(2, 2, 2, 4, seed=1))
QKV, GROUPED, CACHE = (
    (X, f(8, 24), f(24)),
    (f(1, 3, 64), f(1, 3, 32), f(1, 3, 32, seed=1)),
    (f(1, 2, 6, 16), f(1, 2, 6, 16, seed=1)),
)
LEFT_PADDED, HEADS = np.array([[0, 0, 1], [1, 1, 0]], I32), {"num_heads": 4, "kv_num_heads": 2}
IDS = ints(2, 3, low=0, high=4)
WIDE = np.array([-(2**63), -(2**53) - 1, -1, 0, 2**62 + 5, 2**63 - 1])
ROWS = f(20, 2)
GAPS = np.where(f(20, 2, seed=1) > 0.7, np.float32("nan"), ROWS)
TREES = {
    "nodes_treeids": [0, 0, 0, 0, 0, 1, 1, 1],
    "nodes_nodeids": [0, 1, 2, 3, 4, 0, 1, 2],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "BRANCH_GT", "LEAF", "LEAF", "BRANCH_LT", "LEAF", "LEAF"],
    "nodes_featureids": [0, 0, 1, 0, 0, 1, 0, 0],
    "nodes_values": [-0.3, 0.0, 0.2, 0.0, 0.0, -0.1, 0.0, 0.0],
    "nodes_truenodeids": [1, 0, 3, 0, 0, 1, 0, 0],
    "nodes_falsenodeids": [2, 0, 4, 0, 0, 2, 0, 0],
    "nodes_missing_value_tracks_true": [0, 0, 1, 0, 0, 1, 0, 0],
}


def leaves(prefix, ids, weights):
    columns = {"treeids": [0, 0, 0, 1, 1], "nodeids": [1, 3, 4, 1, 2], "ids": ids, "weights": weights.tolist()}
    return {f"{prefix}_{name}": column for name, column in columns.items()}


CASES = [
    *(case(f"Bitwise{name}", WIDE[:, None], WIDE) for name in ("And", "Or", "Xor")),
    case("BitwiseXor", i8(5, 1), i8(4)),
    case("ConvInteger", u8(1, 300, 4, 4), u8(2, 300, 3, 3), np.array(3, U8), np.array(9, U8), pads=[1, 0, 1, 0]),
    case("CumProd", f(2, 7), np.array(1), exclusive=1, reverse=1),
    case("Det", f(2, 5, 5)),
    case("DFT", f(2, 5, 2), np.array(8), np.array(1), inverse=1),
    case("Einsum", f(2, 3, 4, 5), f(2, 5, 4, 6), equation="abcd,adce->eab"),
    case("Einsum", f(2, 1, 3), f(1, 4, 3), f(3), equation="...i,...i,i"),
    case("Einsum", f(3, 3, 2), f(4), equation="iij,k->kj"),
    case("LpPool", IMAGE, kernel_shape=[2, 3], strides=[2, 2], pads=[1, 0, 0, 1], p=3),
    case("MaxUnpool", f(1, 1, 2, 2), np.array([[[[0, 3], [9, 14]]]]), kernel_shape=[2, 2], strides=[2, 2]),
    case("Col2Im", f(2, 8, 9), np.array([5, 5]), np.array([2, 2]), strides=[2, 1], dilations=[1, 2], pads=[1, 0, 0, 0]),
    *(
        case("GridSample", IMAGE, 2 * f(1, 3, 4, 2), mode=mode, padding_mode=padding, align_corners=align)
        for mode in ("nearest", "linear", "cubic")
        for padding in ("zeros", "border", "reflection")
        for align in (0, 1)
    ),
    ms("FusedConv", IMAGE, f(3, 2, 3, 3), f(3), f(1, 3, 3, 4), activation="Clip", activation_params=[0.0, 0.5]),
    ms("FusedConv", IMAGE, f(3, 2, 3, 3), activation="HardSigmoid", activation_params=[0.3, 0.4]),
    ms("FusedGemm", f(2, 3), f(4, 3), f(4), transB=1, activation="LeakyRelu", activation_alpha=0.2),
    ms("FusedMatMul", f(3, 2, 4), f(2, 3, 5), transA=1, transBatchA=1, alpha=0.5),
    ms("Gelu", X),
    ms("BiasGelu", X, f(8)),
    ms("FastGelu", X, f(8)),
    ms("QuickGelu", X),
    ms("SkipLayerNormalization", X, KEY, f(8), f(8, seed=1), f(8, seed=2), outputs=[0, 3]),
    ms("SkipSimplifiedLayerNormalization", X, KEY, f(8), f(8, seed=1), outputs=[0, 3], epsilon=1e-3),
    ms("EmbedLayerNormalization", IDS, IDS % 2, f(5, 8), f(4, 8), f(2, 8), f(8), f(8), LEFT_PADDED, outputs=3),
    ms("EmbedLayerNormalization", IDS, None, f(5, 8), f(6, 8), None, f(8), f(8), None, IDS[:1], outputs=2),
    ms("Attention", *QKV, num_heads=2, scale=0.3),
    ms("Attention", *QKV, np.array([2, 3], I32), None, f(2, 2, 3, 3), num_heads=2),
    ms("Attention", *QKV, np.array([2, 3, 1, 0], I32), num_heads=2),
    ms("Attention", *QKV, LEFT_PADDED, num_heads=2, unidirectional=1, mask_filter_value=-30.0),
    ms("Attention", *QKV, LEFT_PADDED, num_heads=2, unidirectional=1, mask_filter_value=-3.4028234663852886e38),
    ms("Attention", *QKV, None, np.stack(PAST), num_heads=2, unidirectional=1, outputs=2),
    ms("Attention", X, f(8, 20), f(20), num_heads=2, qkv_hidden_sizes=[8, 8, 4]),
    ms("QAttention", u8(2, 3, 8), i8(8, 24), f(24), scales(), scales(), None, np.array(120, U8), num_heads=2),
    ms("MultiHeadAttention", X, KEY, VALUE, f(24), LEFT_PADDED, num_heads=2),
    ms("MultiHeadAttention", X, KEY, VALUE, None, None, None, *PAST, num_heads=2, unidirectional=1, outputs=3),
    ms("MultiHeadAttention", X, f(2, 5, 8), f(2, 5, 8, seed=1), num_heads=2, unidirectional=1),
    ms("MultiHeadAttention", X[:, :1], KEY, VALUE, num_heads=2, unidirectional=1),
    ms("MultiHeadAttention", X, *PAST, f(24), num_heads=2),
    ms("MultiHeadAttention", X, *PAST, num_heads=2, unidirectional=1),
    ms("RotaryEmbedding", X, np.array([2]), f(9, 2), f(9, 2, seed=1)),
    ms("RotaryEmbedding", f(2, 2, 3, 8), IDS.astype(I64), f(9, 2), f(9, 2, seed=1), interleaved=1,
       rotary_embedding_dim=4, num_heads=2),
    ms("GroupQueryAttention", *GROUPED, None, None, np.array([2], I32), np.array(3, I32), outputs=3, **HEADS),
    ms("GroupQueryAttention", *GROUPED, *CACHE, np.array([8], I32), np.array(9, I32), outputs=3, local_window_size=4,
       **HEADS),
    ms("GroupQueryAttention", f(1, 1, 128), None, None, *CACHE, np.array([3], I32), np.array(4, I32), f(9, 8),
       f(9, 8, seed=1), outputs=3, do_rotary=1, softcap=2.0, **HEADS),
    ms("MatMulNBits", f(2, 40), u8(3, 3, 8), scales(9), K=40, N=3, block_size=16, bits=4),
    ms("MatMulNBits", f(2, 48), u8(3, 3, 8), scales(9), u8(6), None, f(3), K=48, N=3, block_size=16, bits=4),
    ms("MatMulNBits", f(2, 32), u8(3, 2, 8), scales(6), 8 * f(6), K=32, N=3, block_size=16, bits=4),
    ms("MatMulBnb4", f(2, 32), u8(48), scales(6), K=32, N=3, block_size=16, quant_type=1),
    ms("MatMulBnb4", f(2, 21), u8(32), scales(4), K=21, N=3, block_size=16, quant_type=0),
    ms("NhwcMaxPool", LEVELS, kernel_shape=[2, 2], strides=[2, 1]),
    ms("QEmbedLayerNormalization", ints(2, 3, low=0, high=4), ints(2, 3, low=0, high=1), u8(5, 8), u8(4, 8), u8(2, 8),
       u8(8), u8(8, seed=1), np.array([[1, 1, 0], [1, 0, 0]], I32), *map(np.array, [*scales(5), *u8(5)]),
       outputs=2),
    ms("QLinearAdd", LEVELS, *q(0.1, 100), u8(6), *q(0.03, 7), *q(0.21, 90)),
    ms("QLinearMul", i8(2, 3), *q(0.1, 1, I8), i8(3), *q(0.03, 7, I8), *q(0.11, -5, I8)),
    ms("QLinearSigmoid", LEVELS, *q(0.05, 100), *q(1 / 256, 0)),
    ms("QLinearLeakyRelu", LEVELS, *q(0.05, 100), *q(0.04, 50), alpha=0.2),
    ms("QLinearSoftmax", LEVELS, *q(0.05, 100), *q(1 / 256, 0), opset=13, axis=1),
    ms("QLinearSoftmax", LEVELS, *q(0.05, 100), *q(1 / 256, 0), opset=11, axis=2),
    ms("QLinearAveragePool", LEVELS, *q(0.05, 100), *q(0.04, 110), kernel_shape=[2, 3], pads=[1, 1, 0, 0],
       channels_last=1),
    ms("QLinearGlobalAveragePool", LEVELS, *q(0.05, 100), *q(0.04, 110), channels_last=0),
    ms("QLinearConcat", *q(0.1, 90), LEVELS, *q(0.05, 100), LEVELS, *q(0.07, 3), axis=1),
    ms("QGemm", u8(2, 5), *q(0.02, 100), i8(3, 5), scales(3), np.zeros(3, I8), 100 * ints(3), transB=1, alpha=0.5),
    ms("QGemm", u8(2, 5), *q(0.02, 100), i8(5, 3), *q(0.01, 0, I8), ints(3), *q(0.03, 128)),
    ms("MatMulIntegerToFloat", u8(2, 5), i8(5, 3), scales(), scales(3), np.array(9, U8), i8(3), f(3)),
    ms("DynamicQuantizeMatMul", X, i8(8, 3), scales(3), i8(3), f(3)),
    # One sample, as each of onnxruntime's threads quantizes its own part of a batch.
    ms("DynamicQuantizeLSTM", f(4, 1, 8), i8(2, 8, 12), i8(2, 3, 12), f(2, 24), None, f(2, 1, 3), None, None, scales(2),
       np.zeros(2, I8), scales(2, 12), np.zeros((2, 12), I8), hidden_size=3, direction="bidirectional", outputs=3),
    ms("QuantizeLinear", X, *q(0.001, 5, np.int16)),
    ms("DequantizeLinear", LEVELS, scales(3), u8(3), axis=1),
    ml("Scaler", ints(3, 2), offset=[1.0, 2.0], scale=[0.5, 3.0]),
    ml("Binarizer", ROWS, threshold=0.1),
    ml("Imputer", GAPS, imputed_value_floats=[1.0, 2.0], replaced_value_float=np.nan),
    ml("Imputer", ints(4, 3, low=0, high=2, dtype=I64), imputed_value_int64s=[7], replaced_value_int64=2),
    ml("ArrayFeatureExtractor", f(4), np.array([[3], [1]])),
    ml("ArrayFeatureExtractor", X, np.array([3, 1])),
    *(ml("Normalizer", np.vstack([ROWS, 0 * ROWS]), norm=norm) for norm in ("MAX", "L1", "L2")),
    ml("LinearRegressor", ROWS, coefficients=f(6).tolist(), intercepts=f(3).tolist(), targets=3),
    *(
        ml("LinearClassifier", ROWS, coefficients=f(6).tolist(), intercepts=f(3).tolist(), classlabels_ints=[4, 5, 9],
           post_transform=each, outputs=2)
        for each in ("NONE", "LOGISTIC", "SOFTMAX")
    ),
    *(
        ml("TreeEnsembleRegressor", GAPS, **TREES, **leaves("target", [0, 0, 0, 1, 1], f(5)), n_targets=2,
           base_values=[1.0, 2.0], aggregate_function=each)
        for each in ("SUM", "AVERAGE")
    ),
    ml("TreeEnsembleClassifier", GAPS, **TREES, **leaves("class", [0, 1, 2, 1, 0], abs(f(5))),
       classlabels_int64s=[4, 5, 9], post_transform="SOFTMAX", outputs=2),
    *(
        ml("TreeEnsembleClassifier", GAPS, **TREES, **leaves("class", [0] * 5, weights), classlabels_int64s=[0, 1],
           outputs=2, **others)
        for weights in (f(5), abs(f(5)) / 2)
        for others in ({}, {"post_transform": "LOGISTIC"}, {"post_transform": "LOGISTIC", "base_values": [0.2]})
    ),
]  # fmt: skip


def _by_onnxruntime(kind, inputs, attrs, wanted):
    domain, _, op_type = kind.rpartition(".")
    names = ["" if value is None else f"x{index}" for index, value in enumerate(inputs)]
    results = [f"y{index}" if index in wanted else "" for index in range(max(wanted) + 1)]
    feeds = {name: value for name, value in zip(names, inputs) if name}
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(op_type, names, results, domain=domain, **attrs)],
        "g",
        [
            onnx.helper.make_tensor_value_info(k, onnx.helper.np_dtype_to_tensor_dtype(v.dtype), v.shape)
            for k, v in feeds.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in results if name],
    )
    opsets = [onnx.helper.make_opsetid("", 26), onnx.helper.make_opsetid(domain or MICROSOFT, 1)]
    return load_onnx(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10), optimize=False)(feeds)


def _by_expansion(kind, inputs, attrs, wanted, path, shape):
    b, signature = Builder(), signatures.signature(kind)
    tensors = [
        b.input("x", inputs[0].dtype, shape),
        *(None if each is None else b.constant(each) for each in inputs[1:]),
    ]
    if signature:
        attrs = b.apply(kind, tensors, attrs)[0].producer.attrs
    results = expand(b, kind, tensors, attrs, max(wanted) + 1)
    nnport.save(b.finish(*[results[index] for index in wanted], names=[f"y{index}" for index in wanted]), path)
    return load(path)({"x": inputs[0]})


@pytest.mark.parametrize(("kind", "inputs", "attrs", "outputs"), CASES)
def test_an_expansion_agrees_with_onnxruntime(kind, inputs, attrs, outputs, tmp_path):
    wanted = range(outputs) if isinstance(outputs, int) else outputs
    want, shape = _by_onnxruntime(kind, inputs, attrs, wanted), inputs[0].shape
    requantized = want[0].dtype.itemsize == 1 and "Bitwise" not in kind
    dynamic = shape and (None, *shape[1:])
    trials = [("model.onnx", shape), ("model.onnx", dynamic)]
    if "." in kind:  # Only OpenVINO has other domains' operators expanded.
        trials.append(("model.xml", dynamic))
    for name, declared in trials:
        got = _by_expansion(kind, inputs, attrs, wanted, tmp_path / name, declared)
        assert_close(got, want, atol=1 if requantized else 2e-5, where=name)


@pytest.mark.parametrize("with_zero_points", [False, True])
@pytest.mark.parametrize(("code", "bits"), [("UINT8", 8), ("UINT8", 4), ("UINT8", 2), ("INT4", 4), ("UINT4", 4)])
def test_gathering_from_quantized_blocks(code, bits, with_zero_points):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(code))
    per_element = 8 // bits if code == "UINT8" else 1
    tables = {"data": u8(5, 48 // per_element).astype(dtype), "scales": scales(5, 3)}
    tables |= {"zeros": u8(5, -(-3 // per_element)).astype(dtype)} if with_zero_points else {}
    text = f"""<ir_version: 10, opset_import: ["": 21, "{MICROSOFT}": 1]> g (int64[n,2] i) => (float[n,2,48] y) {{
        y = {MICROSOFT}.GatherBlockQuantized<bits={bits}, block_size=16>(data, i, {", ".join(list(tables)[1:])})
    }}"""
    check(onnx_model(text, **tables), [[[4, 0], [-2, 7]]])


@pytest.mark.parametrize(("kind", "function"), [("Expm1", np.expm1), ("Log1p", np.log1p)])
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 2e-6), (np.float64, 2e-14)])
def test_small_arguments_keep_their_digits(kind, function, dtype, rtol, tmp_path):
    x = np.concatenate([np.logspace(-30, 1, 400), -np.logspace(-30, -0.1, 400)]).astype(dtype)
    assert_close(_by_expansion(kind, [x], {}, [0], tmp_path / "model.onnx", x.shape), [function(x)], rtol, 0)


@pytest.mark.parametrize(
    ("op_type", "extra", "attrs", "cause"),
    [
        ("QuickGelu", 0, {"beta": 2.0}, "attribute beta"),
        ("QuickGelu", 1, {}, "inputs"),
        ("FusedGemm", 1, {"activation": "ScaledTanh"}, "ScaledTanh"),
        ("Attention", 1, {"num_heads": 1, "do_rotary": 1}, "do_rotary"),
        ("Attention", 1, {"num_heads": 1, "window": 4}, "window"),
    ],
)
def test_what_is_not_implemented_is_refused(op_type, extra, attrs, cause):
    b = Builder()
    x = b.input("x", dtypes.FLOAT32, (3, 3, 3) if op_type == "Attention" else (3, 3))
    with pytest.raises(Unsupported, match=cause):
        expand(b, f"{MICROSOFT}.{op_type}", [x] * (1 + extra), attrs)


def test_a_tree_attribute_that_is_not_known_is_refused():
    b, attrs = Builder(), TREES | leaves("target", [0] * 5, f(5)) | {"n_targets": 1, "nodes_scales": [1.0]}
    with pytest.raises(Unsupported, match="nodes_scales"):
        expand(b, "ai.onnx.ml.TreeEnsembleRegressor", [b.input("x", dtypes.FLOAT32, (3, 2))], attrs)
