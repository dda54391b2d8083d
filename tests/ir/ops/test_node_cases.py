"""ONNX's own operator cases, against folding, inference and the expansions."""

import warnings
from collections import defaultdict

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests

import nnport
from nnport.ir import Builder
from nnport.ir.ops import families
from nnport.ir.ops.registry import EXPANSIONS, expand, expand_operation
from nnport.ir.rewriting import replace
from tests.harness import load_onnx

OPERATORS = sorted({each.name for each in onnx.defs.get_all_schemas() if not each.domain} - families.RANDOM)


def _plain(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


@pytest.fixture(scope="module")
def cases():
    """For each operator, the name, model, inputs and outputs of its cases on tensors."""
    with warnings.catch_warnings(action="ignore"):
        suite = load_model_tests(kind="node")
    found = defaultdict(list)
    for case in suite:
        graph = case.model.graph
        on_tensors = all(port.type.HasField("tensor_type") for port in (*graph.input, *graph.output))
        if len(graph.node) == 1 and not graph.node[0].domain and on_tensors and "_expanded" not in case.name:
            inputs, outputs = ([np.asarray(_plain(each)) for each in side] for side in case.data_sets[0])
            found[graph.node[0].op_type].append((case.name, case.model, inputs, outputs))
    return found


def _core(model, inputs, constant=(), dynamic=()):
    """The core graph, with some inputs made constants and some given only their ranks."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    for index, (port, value) in enumerate(list(zip(copy.graph.input, inputs))):
        if index in constant:
            copy.graph.initializer.append(onnx.numpy_helper.from_array(value, port.name))
            copy.graph.input.remove(port)
        elif index in dynamic:
            for axis, dim in enumerate(port.type.tensor_type.shape.dim):
                dim.dim_param = f"{port.name}_{axis}"
    for port in copy.graph.output:
        port.type.tensor_type.ClearField("shape")
    return nnport.legalize(nnport.parse(copy))


def _assert_agrees(got, want, name):
    assert (got.dtype, got.shape) == (want.dtype, want.shape), name
    if want.dtype.kind in "OUSiub":
        np.testing.assert_array_equal(got, want, name)
    else:
        rtol, atol = (2e-3, 1e-4) if want.dtype.itemsize > 2 else (1e-2, 2e-3)
        np.testing.assert_allclose(got.astype(float), want.astype(float), rtol, atol, err_msg=name)


def check_folding(name, model, inputs, outputs):
    for tensor, want in zip(_core(model, inputs, constant=range(len(inputs))).outputs, outputs):
        if tensor.made_by("Identity") and tensor.producer.input(0).constant is not None:
            _assert_agrees(
                tensor.producer.input(0).value, want.astype(object) if want.dtype.kind == "U" else want, name
            )


def check_types(name, model, inputs, outputs):
    every = range(len(inputs))
    for constant, dynamic in [((), ()), ((), every), (every[1:], ()), (every[1:], every)]:
        graph, sizes = _core(model, inputs, constant, dynamic), {}
        for tensor, want in [*zip(graph.inputs, inputs), *zip(graph.outputs, outputs)]:
            assert tensor.dtype == want.dtype or want.dtype.kind in "US", name
            if tensor.shape is not None:
                bound = [d if isinstance(d, int) else sizes.setdefault(d, n) for d, n in zip(tensor.shape, want.shape)]
                assert (tensor.rank, bound) == (want.ndim, list(want.shape)), (name, tensor)


def check_expansion(name, model, inputs, outputs, path):
    if any(each.dtype.isbuiltin != 1 or each.dtype.kind not in "biuf" for each in (*inputs, *outputs)):
        return  # onnxruntime takes no arrays of the other types.
    for constant in ((), range(1, len(inputs))):
        graph, b = _core(model, inputs, constant), Builder()
        values = {tensor: b.input(tensor.name, *tensor.type) for tensor in graph.inputs}
        for op in graph.topological_order():
            arguments = [values.get(tensor, tensor) for tensor in op.inputs]
            if op.kind == model.graph.node[0].op_type:
                values.update(zip(op.outputs, expand(b, op.kind, arguments, op.attrs, len(op.outputs))))
            else:
                values.update(zip(op.outputs, b.repeat(op, arguments)))
        expanded = b.finish(*map(values.get, graph.outputs), names=[each.name for each in graph.outputs])
        for op in list(expanded.walk()):  # A branch may hold a simpler form of the operator.
            if op.kind == model.graph.node[0].op_type and op.graph is not expanded:
                replace(op, expand_operation(Builder(op.graph), op))
        nnport.save(expanded, path)
        feeds = {port.name: value for port, value in zip(model.graph.input, inputs)}
        for got, want in zip(load_onnx(path, optimize=False)(feeds), outputs, strict=True):
            _assert_agrees(got, want, name)


def _sample(cases, most=5):
    return cases[:: -(-len(cases) // most) or 1]


@pytest.mark.parametrize("op_type", OPERATORS)
def test_values_and_types_are_the_standards(cases, op_type):
    for case in _sample(cases[op_type]):
        check_folding(*case)
        check_types(*case)


@pytest.mark.parametrize("op_type", [each for each in OPERATORS if each in EXPANSIONS])
def test_an_expansion_computes_what_its_operator_does(cases, op_type, tmp_path):
    for case in _sample(cases[op_type]):
        check_expansion(*case, tmp_path / "model.onnx")
