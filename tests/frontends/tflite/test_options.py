"""Options that are missing, belong to another operator, or say something else than the tensors do."""

import copy

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from tests.frontends.tflite import test_control_flow, test_operators, test_recurrent
from tests.frontends.tflite.building import const, options, single
from tests.harness import DEFAULT, PLAIN, floats

X = floats(2, 3, 4)
RELU, TANH = schema.ActivationFunctionType.RELU, schema.ActivationFunctionType.TANH
MODELS = {case.name: case.model() for case in reversed(test_operators.CASES) if hasattr(case.options, "Pack")}
# These cases would not fit their inputs with zeros for options.
MODELS["CONCATENATION"] = single("CONCATENATION", [X, X * 2], options("Concatenation", axis=1))
MODELS["RESHAPE"] = single("RESHAPE", [X, const([-1, 6])], options("Reshape", newShape=[4, 6]))
MODELS["GATHER"] = single("GATHER", [X, np.array([1, 0], np.int32)], options("Gather", axis=1))
MODELS["SIN"] = single("SIN", [X])  # It has no table of its own.
MODELS |= {name: test_control_flow.MODELS[name] for name in ["then", "loop", "composite"]}
MODELS |= {
    name: test_recurrent.MODELS[name] for name in ["one step", "rnn step", "rnn", "linked rnn both ways", "svdf"]
}
MODELS["integer lstm"] = test_recurrent.integer_lstm(*test_recurrent.CASES["plain lstm"])
# With zeros for options, LiteRT divides by zero or calls the main graph for ever.
UNDEFINED = {"FAKE_QUANT", "SPLIT", "loop", "then"}


def with_table(model, table):
    model = copy.deepcopy(model)
    operator = model.main.stored.operators[-1]
    operator.builtinOptions2, operator.builtinOptions2Type = None, 0
    operator.builtinOptions = table
    operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(table).__name__[:-1]) if table else 0
    return model


def runs(model):
    try:
        model.run(PLAIN)
    except (RuntimeError, ValueError):
        return False
    return True


@pytest.mark.parametrize("is_foreign", [False, True], ids=["missing", "foreign"])
@pytest.mark.parametrize("name", MODELS)
def test_without_its_own_table(name, is_foreign):
    foreign = options("Mul" if name == "CONCATENATION" else "Concatenation", fusedActivationFunction=RELU)
    model = with_table(MODELS[name], foreign if is_foreign else None)
    if name not in UNDEFINED and runs(model):
        model.check(atol=1 if name == "integer lstm" else 1e-5)
    else:
        model.check_refused("lacks its table of options")


def test_custom_options_of_a_builtin_are_ignored():
    model = single("LEAKY_RELU", [X], options("LeakyRelu", alpha=0.3))
    model.main.stored.operators[0].customOptions = list(flexbuffers.Dumps({"alpha": 0.9}))
    model.check()


@pytest.mark.parametrize(
    ("name", "inputs", "given"),
    [
        ("ARG_MAX", [X, const(1)], options("ArgMax", outputType=schema.TensorType.INT64)),
        ("ARG_MIN", [X, const(1)], options("ArgMin", outputType=schema.TensorType.INT64)),
        ("SHAPE", [X], options("Shape", outType=schema.TensorType.INT64)),
    ],
)
def test_option_overrides_the_type_of_the_output(name, inputs, given):
    single(name, inputs, given, np.int32).check()


def test_activation_of_a_concatenation_is_ignored():
    model = single("CONCATENATION", [X, X * 2], options("Concatenation", fusedActivationFunction=RELU))
    model.check(kernels=[DEFAULT])  # The plain kernel refuses it.


def test_tanh_of_a_float_dense_layer_is_refused():
    given = options("FullyConnected", fusedActivationFunction=TANH)
    model = single("FULLY_CONNECTED", [X, const(floats(5, 4)), None], given)
    assert not runs(model)
    model.check_refused("TANH only with")


@pytest.mark.parametrize(("alpha", "beta"), [(0.0, 0.6), (0.3, 0.0)])
def test_normalization_in_which_neighbours_do_not_count(alpha, beta):
    given = options("LocalResponseNormalization", radius=1, bias=2, alpha=alpha, beta=beta)
    single("LOCAL_RESPONSE_NORMALIZATION", [X[None]], given).check()


def test_fake_quantization_to_an_empty_range_is_refused():
    single("FAKE_QUANT", [X], options("FakeQuant", min=0.5, max=0, numBits=8)).check_refused("no steps")
