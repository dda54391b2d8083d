"""Each case holds a family of operators, since an export takes longer than a conversion."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import nnport
from nnport.frontends.pytorch.aliasing import functional
from nnport.frontends.pytorch.operands import lowering_of
from tests.frontends.pytorch.exports import Calling, archive, check_torch
from tests.harness import WITH_OPEN_SIZES, floats, ints, load, ops

aten = torch.ops.aten
ONNX = {"targets": ["onnx"]}


def longs(*shape, **limits):
    return ints(*shape, dtype=np.int64, **limits)


def test_every_core_aten_operator_has_a_lowering():
    names = (name.removeprefix("aten::").partition(".") for name in torch._C._dispatch_get_all_op_names())
    overloads = [(name, each or "default") for name, _, each in names if "::" not in name]
    core = [(name, each) for name, each in overloads if torch.Tag.core in getattr(getattr(aten, name), each).tags]
    assert len(core) > 180
    assert [pair for pair in core if not lowering_of(functional(f"aten.{pair[0]}"), pair[1])] == []


def functions(x, y):
    names = "abs acos asin asinh atan atanh ceil cos cosh erf erfc erfinv exp exp2 expm1 floor frac log1p neg"
    names += " reciprocal round sigmoid sign signbit sin sinc sinh square tan tanh trunc isnan isinf isfinite"
    positive = [getattr(torch, name)(y) for name in ("acosh", "log", "log2", "log10", "rsqrt", "sqrt", "lgamma")]
    others = [(x / 0).nan_to_num(posinf=7), x.abs().logit(0.2), (y * 9).round(decimals=-1), (-y).digamma()]
    return [getattr(torch, name)(x) for name in names.split()] + positive + others


def activations(x, y):
    x, names = x * 4, "relu relu6 silu mish selu hardswish hardsigmoid gelu logsigmoid softsign hardshrink softshrink"
    return [getattr(F, name)(x) for name in names.split()] + [
        F.gelu(x, approximate="tanh"), F.leaky_relu(x, 0.3), F.hardtanh(x, -2, 0.5), F.elu(x, 2), F.celu(x, 0.5),
        F.softplus(x, 2, 1), F.threshold(x, 0.5, 9), F.glu(x), F.prelu(x, y[0, :, 0]), F.rrelu(x), x.softmax(1),
        x.log_softmax(-1), F.dropout(x, 0.5, False), aten._safe_softmax(x.log().nan_to_num(-math.inf), 0),
    ]  # fmt: skip


def arithmetic(x, y):
    return [
        torch.add(x, y, alpha=3), 2 - x, torch.rsub(x, y, alpha=2), x / y, y**x, 2**x, x**2, x % -0.3, x.fmod(0.3),
        x.div(0.25, rounding_mode="trunc"), x // 0.5, x.atan2(y - 2), x.hypot(y), x.copysign(y - 2), x.lerp(y, 0.3),
        x.addcmul(x, y, value=2), x.addcdiv(x, y, value=2), x.logaddexp(y), x.xlogy(y), x.maximum(y - 2),
        x.fmin(x.sqrt() - 1), x.clamp(0.5, -0.5), x.clamp(min=y - 2), x.clamp_max(0), torch.where(x > 0, x.sqrt(), 0),
        x.masked_fill(y > 2, -math.inf), x.isclose(x + y * 1e-5), (x > 0) & (y != 2), (x <= 0) ^ ~(y >= 2),
    ]  # fmt: skip


def shaping(x, y):
    return [
        x.flatten(1), x.unflatten(2, (2, -1)), x[:, :1].squeeze(), x.squeeze(1), x.movedim((0, 1), (2, 0)), x.mT,
        x.flip(0, -1), x.rot90(3, (1, 2)), x[:, None].expand(2, -1, 2, -1, -1), x.repeat(2, 1, 1, 2), x.tile(2),
        x.repeat_interleave(2, 1), torch.cat([x, torch.empty(0), y.int()], -1), torch.stack([x, y], -1),
        torch.dstack([x[0], y[0]]), *torch.meshgrid(x[0, 0], y[0, :, 0], indexing="xy"), x.roll((1, -5), (1, 2)),
        x.roll(3), F.pixel_unshuffle(x[:, None, :2], 2), F.channel_shuffle(x.mT, 2), x.reshape_as(y.mT),
    ]  # fmt: skip


def slicing(x, y):
    return [
        x[:, 1:, ::2], x[-1], x[..., -9:-1], x.narrow(2, -3, 2), *x.split(3, 2), *x.chunk(2, 1), *x.unbind(1),
        *x.tensor_split(3, -1), *x.tensor_split([1, 3], 2), x.unfold(2, 2, 1), x.diagonal(1, 2, 1), x.tril(-1),
        x.triu(1), torch.diag_embed(x[0], -1), x.slice_scatter(y[..., :2], 2, 1, 4, 2), x.select_scatter(y[0], 0, -1),
        x.diagonal_scatter(y[..., 0], 0, 1, 2), x.mT.as_strided((2, 3), (5, 2), 1), F.pad(x, (1, -1, 0, 2), value=3),
        F.pad(x, (3, -2), "reflect"), F.pad(x, (2, 1, 0, 1), "replicate"), F.pad(x, (1, 2), "circular"),
    ]  # fmt: skip


def indexing(x, y):
    i, spread = torch.tensor([1, 0, -1]), (y * 7).long() % 3
    return [
        x[:, i], x[i, :, i + 1], x[:, i[:, None], i], x[:, i, i], x.index_select(2, i + 1), x.gather(1, spread[:, :2]),
        x.take(i), x.take_along_dim(spread[:1], 2), F.embedding(spread, x[0]), F.one_hot(spread, 4),
        x.index_put((i, i), y[0], accumulate=True), x.index_put((y > 2,), x[0, 0, 0]), x.masked_scatter(y > 2, y),
        x.scatter(2, spread[..., :1], y), x.scatter(1, spread[:, :1], 5), x.scatter_add(1, spread, y),
        *[x.scatter_reduce(1, spread, y, how, include_self=how == "prod") for how in ("mean", "amax", "prod")],
        x.index_add(1, i.abs(), y, alpha=2), x.index_fill(2, i[:1], 3), x.index_copy(1, i[:2], y[:, :2]),
        *[F.embedding_bag(i.abs(), x[0], torch.tensor([0, 0, 2]), mode=mode) for mode in ("sum", "mean", "max")],
    ]  # fmt: skip


def reductions(x, y):
    return [
        x.sum(), x.mean((0, -1), keepdim=True), x.prod(1), x.amax((1, 2)), *x.min(1), x.max(), x.argmax(), x.argmin(-1),
        x.logsumexp(0), (x > 0).any(1), (x > -0.9).all(), (x > 0).sum(2), x.sqrt().nanmean(1), x.var(), x.std(1, False),
        *torch.var_mean(x, (0, 1), correction=2), x.norm(), x.norm(3, 1), x.norm(math.inf, -1), F.normalize(x, dim=2),
        torch.linalg.matrix_norm(x, 1), x.cumsum(1), x.cumprod(-1), x.logcumsumexp(0), x.diff(2), x[0, 0, 0].cumsum(0),
        *x.topk(2, 1, largest=False), *x.sort(descending=True), *x.median(2),
        torch.bucketize(x, torch.tensor([-0.5, 0.1])),
    ]  # fmt: skip


def products(x, y):
    square = x[..., :3] + 3 * torch.eye(3)
    return [
        x @ y.mT, x @ y[0, 0], torch.addmm(x[0, :, 0], x[0], y[0].T, beta=2, alpha=3), x[0, 0].outer(y[0, 0]),
        torch.baddbmm(x[..., :3] / 0, x, y.mT, beta=0), F.linear(x, y[0], y[0, :, 0]), torch.einsum("b...i,bJi", x, y),
        torch.einsum("bij,bij->bj", x[:, :1], y), torch.tensordot(x, y, ([0, -1], [0, 2])), x[0].kron(y[0]),
        F.bilinear(x[0, :, :3], x[1], y), x.cross(y, 1), torch.cdist(x, y, 1), F.cosine_similarity(x, y[:1], -1),
        F.pairwise_distance(x, y), F.pdist(x[0]), square.det(), square.inverse(), torch.linalg.solve(square, y),
    ]  # fmt: skip


def creation(x, y):
    return [
        x.new_full((2, 1), 3), torch.ones_like(x, dtype=torch.int32), torch.full_like(x, 2.5), x.new_zeros(3),
        torch.arange(1, 2, 0.1) * x[0, 0, 0], torch.arange(7, 0, -2), torch.linspace(-1, 2, 6), torch.eye(2, 3),
        torch.hann_window(8), torch.hamming_window(5, False), torch.tril_indices(3, 4, 1), y.to(torch.uint8), x.bool(),
    ]  # fmt: skip


def losses(x, y):
    labels, weights = torch.tensor([[0, -100, 2, 1], [1, 1, 0, 2]]), y[0, :, 0]
    return [
        F.mse_loss(x, y), F.l1_loss(x, y, reduction="sum"), F.huber_loss(x, y, delta=2),
        F.kl_div(x, y, reduction="none"), F.binary_cross_entropy(x.sigmoid(), y / 3),
        F.binary_cross_entropy_with_logits(x, y / 3, pos_weight=y[0, 0]),
        F.cross_entropy(x, labels, weights, label_smoothing=0.1), F.cross_entropy(x, y.softmax(1)),
    ]  # fmt: skip


def spectra(x, y):
    z, window = torch.complex(x, y), torch.hann_window(4)
    frames = torch.stft(x.flatten(1), 6, 2, 4, window, return_complex=True)
    spectra = [
        torch.fft.rfft(x, 6),
        torch.fft.ifft2(z, norm="ortho"),
        z * z.conj().exp() / (z + 2),
        frames,
        z[:, 1:].mT,
    ]
    signals = [
        torch.fft.irfftn(z, (3, 5)),
        torch.fft.fftshift(x),
        z.abs(),
        z.angle(),
        torch.istft(frames, 6, 2, 4, window),
    ]
    return [torch.view_as_real(each) for each in spectra] + signals


FAMILIES = [functions, activations, arithmetic, shaping, slicing, indexing, reductions, products, creation, losses]


@pytest.mark.parametrize("family", [*FAMILIES, spectra])
def test_a_family_on_every_target(family):
    check_torch(family, floats(2, 3, 4, low=-0.95, high=0.95), floats(2, 3, 4, low=1.1, high=2.9), rtol=3e-4, atol=3e-5)


@pytest.mark.parametrize("family", [activations, indexing, reductions, products, spectra])
def test_a_family_in_core_aten(family):
    check_torch(
        family, floats(2, 3, 4), floats(2, 3, 4, low=1.1, high=2.9), decomposed=True, rtol=3e-4, atol=3e-5, **ONNX
    )


@pytest.mark.parametrize("family", [shaping, slicing, arithmetic])
def test_a_family_with_a_dynamic_batch(family):
    feeds = [[floats(count, 3, 4), floats(count, 3, 4, low=1.1, high=2.9)] for count in (2, 5)]
    check_torch(family, *feeds[0], more=feeds[1:], dynamic=[0], **ONNX)


def test_types_are_promoted_as_in_torch():
    def mixed(i, u, x, flag):
        half, scalar = x.half(), torch.tensor(2.5, dtype=torch.float64)
        return [
            i / 2, i * 0.5, u + i, u * 3, u - 5, x * scalar, i > 0.5, u < i, u == 3.0, flag + flag, flag * x, i.sin(),
            half * 1e4 * 1e-8, half + i, torch.where(flag, i, x), i.sum(), flag.cumsum(0), torch.max(u, i),
            i ** (i - 2),
        ]  # fmt: skip

    i = np.int32([-7, -1, 1, 4])
    check_torch(
        mixed, i, np.uint8([0, 3, 100, 250]), floats(4), np.array([True, False, True, False]), rtol=1e-3, **ONNX
    )


def test_integers_round_as_in_python():
    def divided(i, j):
        return [i // j, i % j, i.div(j, rounding_mode="trunc"), i.fmod(j), i >> 1, i << j.abs(), i & j, ~i | 3]

    check_torch(divided, np.int32([-7, 7, -9, 8, 0]), np.int32([2, -2, -3, 3, 5]))
    x = np.float32([1, 8, 1000, 2**13, 0.7])
    check_torch(lambda x: [x.log2().floor(), x.log10().floor()], x)
    check_torch(lambda x: x // 0.1, x, **ONNX)  # 1 // 0.1 is 9.


def test_sizes_that_depend_on_the_data():
    def selected(x):
        mask = x > 0.5
        repeats = (x[0].abs() * 3).long()
        found = [x[mask], mask.nonzero(), x.masked_select(mask), x[mask].mean(), x[0].repeat_interleave(repeats)]
        return [*found, *torch.unique(repeats, return_inverse=True, return_counts=True), repeats.bincount(minlength=2)]

    check_torch(selected, floats(3, 4), more=[[floats(3, 4, high=0.4)]], **ONNX)


def images(m, x):
    return [
        m.same(x), m.same(x[0]), m.up(x), F.conv1d(x[:, :, 0], m.same.weight[..., 0], None, 2, 1, 1, 2),
        F.conv_transpose2d(x, m.up.weight, None, 1, 1, 1, dilation=2),
        F.fold(F.unfold(x, 2, 2, 1, 2), x.shape[2:], 2, 2, 1, 2),
        *F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True), F.max_pool1d(x[0], 2, dilation=2),
        F.avg_pool2d(x, 3, 2, 1, True), F.avg_pool2d(x, 3, 2, 1, True, False), F.avg_pool2d(x, 2, 3, 1, True, True, 3),
        F.adaptive_avg_pool2d(x, 1), F.adaptive_avg_pool2d(x, (3, 11)), *F.adaptive_max_pool2d(x, (4, 3), True),
        F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2, output_size=x.shape[2:]),
        F.avg_pool3d(x, (2, 1, 3)), F.lp_pool2d(x, 2, 2),
    ]  # fmt: skip


def resized(x):
    modes = [("nearest", None), ("nearest-exact", None), ("bilinear", False), ("bilinear", True), ("bicubic", False)]
    amounts = [{"scale_factor": 2}, {"scale_factor": (1.5, 0.7)}, {"size": (21, 1)}]
    results = [
        F.interpolate(x, mode=mode, align_corners=corners, **each) for mode, corners in modes for each in amounts
    ]
    grid = F.affine_grid(x[:, 0, :2, :3], [x.shape[0], 4, 3, 5], align_corners=False)
    results += [F.interpolate(x, (3, 4), mode=mode, antialias=True) for mode in ("bilinear", "bicubic")]
    return [
        *results,
        F.grid_sample(x, grid, padding_mode="border", align_corners=True),
        F.interpolate(x[0], 5, mode="linear"),
    ]


def normalized(m, x):
    plain = [
        F.layer_norm(x, x.shape[-2:]),
        F.rms_norm(x, x.shape[-1:]),
        F.instance_norm(x),
        F.local_response_norm(x, 2),
    ]
    return [*plain, m.batch(x), m.group(x), m.weighted(x), F.batch_norm(x, None, None, training=True)]


def with_random_weights(module):
    torch.manual_seed(0)
    for tensor in module.state_dict().values():
        tensor.uniform_(0.2, 1) if tensor.is_floating_point() and tensor.ndim == 1 else None
    return module


LAYERS = {
    "images": lambda: Calling(
        images,
        same=nn.Conv2d(4, 6, (2, 3), padding="same", dilation=(1, 2), groups=2),
        up=nn.ConvTranspose2d(4, 2, 3, 2, 1, 1),
    ),
    "resized": lambda: Calling(resized),
    "normalized": lambda: Calling(
        normalized,
        batch=nn.BatchNorm2d(4),
        group=nn.GroupNorm(2, 4),
        weighted=nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 2, 1)),
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers_on_images(name):
    torch.manual_seed(0)
    module, x = with_random_weights(LAYERS[name]()), floats(2, 4, 6, 9)
    check_torch(module, x, atol=1e-4)
    other = floats(3, 4, 6, 9) if name == "images" else floats(3, 4, 14, 90)  # torch fixes the sizes of some pools.
    check_torch(module, x, more=[[other]], dynamic=[0, 2, 3], atol=1e-4, **ONNX)


def test_attention_is_one_operator_whatever_its_arguments():
    def attended(q, k, v, mask):
        attend, allowed = F.scaled_dot_product_attention, mask > 0
        allowed = allowed & (torch.arange(3) > 0)[:, None]  # The first query sees no key.
        return [
            attend(q, k, v, enable_gqa=True), attend(q[:, :2], k, v, mask, scale=0.3), attend(q[:, :2], k, v, allowed),
            attend(q[0, :2], k[0], v[0], is_causal=True), attend(q[0, 0], k[:, :1], v[:1], mask[:, :1]),
            attend(q.unflatten(1, (2, 2)), k[:, None], v[:, :, None], mask.expand(2, 1, 3, 5)),
        ]  # fmt: skip

    arrays = floats(2, 4, 3, 8), floats(2, 2, 5, 8), floats(2, 2, 5, 6), floats(3, 5)
    assert ops(check_torch(attended, *arrays))["Attention"] == 6
    check_torch(attended, *arrays, opset=23, **ONNX)


def test_masked_attention_with_wide_heads():
    def attended(x, mask):
        return F.scaled_dot_product_attention(x, x.cos(), x.sin(), mask[..., :1] > mask[..., 1:].mT)

    check_torch(attended, floats(2, 2, 12, 192), floats(2, 1, 12, 2), dynamic=[0, 2])


@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_recurrent_layers_are_single_operators():
    def recurrent(m, x, h):
        cells = [*m.lstm_cell(x[0], (h[0], h[1])), m.gru_cell(x[0], h[0])]
        return [m.lstm(x), m.gru(x, h), m.rnn(x), m.projecting(x), cells]

    torch.manual_seed(0)
    module = Calling(
        recurrent,
        lstm=nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True),
        gru=nn.GRU(3, 4, 2, bias=False),
        rnn=nn.RNN(3, 4, nonlinearity="relu", bidirectional=True),
        projecting=nn.LSTM(3, 4, proj_size=2, bidirectional=True),
        lstm_cell=nn.LSTMCell(3, 4),
        gru_cell=nn.GRUCell(3, 4),
    )
    counts = ops(check_torch(module, floats(5, 2, 3), floats(2, 2, 4)))
    assert (counts["LSTM"], counts["GRU"], counts["RNN"]) == (3, 3, 1)


def test_a_mixture_of_experts_multiplies_each_group_of_rows():
    def mixed(x, weights, experts):
        ends = torch.histc(experts, 3, 0, 2).cumsum(0, dtype=torch.int32)
        return torch._grouped_mm(x.bfloat16(), weights.bfloat16(), ends).float()

    x, weights = floats(5, 8), floats(3, 8, 8)
    more = [[x, weights, np.float32([2, 2, 0, 2, 2])]]
    check_torch(mixed, x, weights, np.float32([1, 0, 2, 1, 0]), more=more, atol=0.03, targets=WITH_OPEN_SIZES)


def test_the_gradients_of_core_aten():
    def gradients(x, w):
        every, scale = [True] * 3, w[:, 0, 0, 0].clone()
        convolved, pooled = F.conv2d(x, w, None, 2, 1, 1, 2), F.avg_pool2d(x, 3, 2, 1, True, False)
        maxima, places = F.max_pool2d(x, 3, 1, return_indices=True)
        _, mean, rstd = aten.native_layer_norm(x, [6], x[0, 0, 0], x[0, 0, 1], 1e-5)
        _, *by_group = aten.native_group_norm(x, scale, scale, 2, 4, 30, 2, 1e-5)
        return [
            aten.convolution_backward(convolved, x, w, [4], [2, 2], [1, 1], [1, 1], False, [0, 0], 2, every),
            aten.convolution_backward(x, convolved, w, [4], [2, 2], [1, 1], [1, 1], True, [0, 1], 2, every),
            aten.avg_pool2d_backward(pooled, x, [3, 3], [2, 2], [1, 1], True, False, None),
            aten._adaptive_avg_pool2d_backward(pooled, x),
            aten.max_pool2d_with_indices_backward(maxima, x, [3, 3], [1, 1], [0, 0], [1, 1], False, places),
            aten.native_layer_norm_backward(x.sin(), x, [6], mean, rstd, x[0, 0, 0], x[0, 0, 1], every),
            aten.native_group_norm_backward(x.sin(), x, *by_group, scale, 2, 4, 30, 2, every),
            aten.embedding_dense_backward(x[0, 0], torch.tensor([2, 0, 2, 1, 3]), 5, 1, True),
        ]

    check_torch(gradients, floats(2, 4, 5, 6), floats(4, 2, 3, 3), atol=1e-4, **ONNX)


def test_quantized_tensors():
    import torch.ao.quantization.fx._decomposed

    def quantized(x):
        library, scales, zeros = torch.ops.quantized_decomposed, torch.tensor([0.01, 0.02]), torch.tensor([0, 3])
        whole, rows = (0.005, 3, -127, 127, torch.int8), (scales, zeros, 0, 0, 255, torch.uint8)
        return [
            library.dequantize_per_tensor(library.quantize_per_tensor(x, *whole), *whole),
            library.dequantize_per_channel(library.quantize_per_channel(x, *rows), *rows),
            torch.fake_quantize_per_tensor_affine(x, 0.1, 2, 0, 15),
        ]

    assert ops(check_torch(quantized, floats(2, 8), targets=["onnx", "openvino"]))["QuantizeLinear"] == 3


def test_random_numbers_keep_their_distributions(tmp_path):
    def drawn(x):
        draws = [torch.rand_like(x), torch.randn(4000) * 2, torch.randint(3, 6, (4000,)), torch.bernoulli(x)]
        return [*draws, torch.randperm(4000), torch.multinomial(x[:2] * torch.tensor([1, 3]), 4000, True)]

    x = np.full(4000, 0.25, np.float32)
    nnport.convert(archive(drawn, x), tmp_path / "m.onnx")
    results = load(tmp_path / "m.onnx")({"xs_0": x})
    assert sorted(results.pop(4)) == list(range(4000))
    moments = [(each.mean(), each.std()) for each in results]
    np.testing.assert_allclose(moments, [(0.5, 0.29), (0, 2), (4, 0.82), (0.25, 0.43), (0.75, 0.43)], 0.1, 0.15)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: torch.linalg.svdvals(x), "linalg_svdvals.*not supported"),
        (lambda x: F.dropout(x, 0.5, training=True), r"training mode. Call model.eval\(\)"),
        (lambda x: torch.fft.fft(x), "output 'output' is complex.*view_as_real"),
        (lambda x: torch.fft.fft(x).sin().real, "aten.sin.*complex"),
    ],
)
def test_what_cannot_be_converted_says_why(function, reason, tmp_path):
    with pytest.raises(nnport.NnportError, match=reason):
        nnport.convert(archive(function, floats(3, 3)), tmp_path / "m.onnx")
