import pytest

import nnport
from nnport import NnportError, TransformerPipeline, op, rule
from nnport.ir import Builder
from nnport.ir.rewriting import replace
from tests.harness import check, onnx_model, ops


@rule(op.Add(op.Neg("y"), "x"))
def subtract(b, x, y):
    return b.Sub(x, y)


@rule(op.Mul("x", 2))
def double(b, x):
    return b.Add(x, x)


def model(body, outputs="float[2] z"):
    return f"g (float[2] x, float[2] y) => ({outputs}) {{ {body} }}"


@pytest.mark.parametrize("operands", ["n, x", "x, n"])
def test_a_commutative_operator_matches_in_either_order(operands):
    graph = check(model(f"n = Neg(y) z = Add({operands})"), transforms=[subtract])
    assert (ops(graph), graph.outputs[0].name) == ({"Sub": 1}, "z")


def test_an_inner_result_that_escapes_blocks_the_rule():
    graph = check(model("n = Neg(y) z = Add(x, n)", "float[2] z, float[2] n"), transforms=[subtract])
    assert ops(graph) == {"Neg": 1, "Add": 1}


def test_rules_fire_in_subgraphs():
    body = """s = ReduceSum<keepdims=0>(x) t = ReduceSum<keepdims=0>(y) c = Less(s, t)
        z = If<then_branch = a () => (float[2] p) { n = Neg(y) p = Add(x, n) },
               else_branch = b () => (float[2] q) { m = Neg(x) q = Add(y, m) }>(c)"""
    assert ops(check(model(body), transforms=[subtract]))["Sub"] == 2


@pytest.mark.parametrize(
    ("constant", "shape", "fires"),
    [("float {2}", "2", True), ("float[2] {2, 3}", "2", False), ("float[3,1] {2, 2, 2}", "3,2", False)],
)
def test_a_number_matches_only_what_leaves_the_shape(constant, shape, fires):
    text = model(f"c = Constant<value = {constant}>() z = Mul(c, x)", f"float[{shape}] z")
    assert ("Add" in ops(check(text, transforms=[double]))) == fires


def transformed(*transforms):
    return TransformerPipeline(transforms).transform(nnport.legalize(onnx_model(model("z = Add(x, y)"))))


def test_a_rule_that_declines_leaves_nothing_behind():
    @rule(op.Add("x", "y"))
    def needs_a_constant(b, x, y):
        return b.Add(b.Neg(x), y.value)

    assert ops(transformed(needs_a_constant)) == {"Add": 1}


def test_a_rule_that_never_settles_is_named():
    @rule(op.Add("x", "y"))
    def swap(b, x, y):
        return b.Add(y, x)

    with pytest.raises(NnportError, match="swap does not settle"):
        transformed(swap)


def test_a_rule_that_changes_the_shape_stops_the_conversion():
    @rule(op.Add("x", "y"))
    def widen(b, x, y):
        return b.Concat(x, y, axis=0)

    with pytest.raises(NnportError, match=r"widen failed .* float32\[2\], but its replacement is float32\[4\]"):
        transformed(widen)


@pytest.mark.parametrize("read", ["r", "s"], ids=["readers of the old tensor", "readers of the new one"])
def test_attributes_get_their_one_spelling_when_a_rank_becomes_known(read):
    b = Builder()
    x, y = b.input("x", "float32", (2, 3)), b.input("y", "float32")
    tensors = {"r": b.Add(x, y), "s": y}
    tensors["r"].shape = (2, 3) if read == "s" else None
    graph = b.finish(tensors["r"], b.Transpose(tensors[read]), b.Softmax(tensors[read]))
    replace(tensors["r"].producer, b.Relu(x) if read == "r" else y)
    assert (graph.find("Transpose")[0].attrs["perm"], graph.find("Softmax")[0].attrs["axis"]) == ((1, 0), 1)


def test_a_pipeline_leaves_the_given_graph_alone():
    graph = nnport.legalize(onnx_model(model("n = Neg(y) z = Add(x, n)")))
    assert ops(TransformerPipeline([subtract]).transform(graph)) == {"Sub": 1}
    assert ops(graph) == {"Neg": 1, "Add": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("drop_dropuot", "Did you mean 'drop_dropout'"),
        ("drop_dropout(rate=1)", "does not take these arguments"),
        ("drop_dropout(rate=open('x'))", "Cannot read the transforms"),
    ],
)
def test_a_bad_list_of_transforms_is_explained(text, message):
    with pytest.raises(NnportError, match=message):
        TransformerPipeline(text)
