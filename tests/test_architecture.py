import ast
import graphlib

import pytest

import nnport
from nnport.backends.registry import TARGETS
from tests.commands import EXAMPLE, ROOT, python

FILES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for file in ROOT.glob("nnport/**/*.py")
}
BASE = ["errors", "plugins", "progress", "registry", "version"]
BELOW_CONVERTER = [*BASE, "ir", "formats", "frontends", "runtimes", "backends.registry", "backends.target"]
BELOW_CONVERTER += ["backends.lowering", "transforms"]
CONVERTER = [
    f"converter.{name}" for name in ("results", "conversion", "verification", "report", "driver", "api", "cli")
]
# What each part may import beside itself.
MAY_IMPORT = {
    **dict.fromkeys(BASE, BASE),
    "ir": BASE,
    "formats": [*BASE, "ir"],
    "frontends": [*BASE, "ir", "formats"],
    "runtimes": [*BASE, "formats", "frontends"],
    "backends": [*BASE, "ir", "formats", "runtimes"],
    "transforms": [*BASE, "ir", "backends.target", "backends.x86"],
    **{part: BELOW_CONVERTER + CONVERTER[:position] for position, part in enumerate(CONVERTER)},
}


def imports(module):
    """nnport's own modules that one imports: in functions too, and for type checking."""
    found = set()
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            found |= {name if (name := f"{node.module}.{alias.name}") in FILES else node.module for alias in node.names}
    return found & FILES.keys()


def is_in(module, parts):
    return f"{module}.".startswith(tuple(f"nnport.{part}." for part in parts))


def test_no_import_runs_in_a_circle():
    order = list(graphlib.TopologicalSorter({module: imports(module) for module in FILES}).static_order())
    assert order.index("nnport.ir.graph") < order.index("nnport.ir.stored")


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_imports_run_one_way(part):
    modules = [module for module in FILES if is_in(module, [part])]
    assert modules
    for module in modules:
        assert [each for each in imports(module) if not is_in(each, [part, *MAY_IMPORT[part]])] == [], module


def test_every_module_belongs_to_a_part():
    assert {module for module in FILES if not is_in(module, MAY_IMPORT)} == {
        "nnport",
        "nnport.__main__",
        "nnport.converter",
    }


def test_the_converter_names_no_target():
    """Model Optimizer's command is about one format. A lone "c" is the channels, or a kind of type."""
    words = {word for target in TARGETS.values() for word in (target.name, *target.suffixes)} - {"pickle", "c"}
    for module in FILES:
        if is_in(module, ["converter"]) and not module.endswith("model_optimizer"):
            nodes = ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8")))
            assert not words & {node.value for node in nodes if isinstance(node, ast.Constant)}, module


def modules_loaded_by(*arguments):
    run = python("-X", "importtime", "-m", "nnport", *arguments)
    assert run.status == 0, run.err
    return {line.rpartition("|")[2].strip() for line in run.err.splitlines()}


def test_help_imports_nothing_heavy():
    loaded = modules_loaded_by("--help")
    assert "argparse" in loaded
    assert not loaded & {"numpy", "onnx", "rich"}


@pytest.mark.parametrize("suffix", [".onnx", ".xml", ".tflite"])
def test_converting_imports_no_runtime(tmp_path, suffix):
    loaded = modules_loaded_by("convert", EXAMPLE, "-o", tmp_path / f"model{suffix}")
    assert "numpy" in loaded
    assert not loaded & {"tensorflow", "openvino", "onnxruntime", "ai_edge_litert"}


@pytest.mark.parametrize("source", [".pb", ".tflite"])
def test_a_conversion_imports_only_what_it_uses(tmp_path, source):
    loaded = modules_loaded_by("convert", EXAMPLE.with_suffix(source), "-o", tmp_path / "model.xml")
    assert "nnport.frontends.tensorflow.operators.convolution" in loaded
    assert not loaded & {"onnx", "importlib.metadata", "nnport.backends.tflite.lowering"}
    assert not loaded & {"nnport.frontends.tensorflow.operators.audio", "nnport.ir.ops.expansions.recurrent"}


FAMILIES = """
from nnport.backends.openvino.tables import MAPPINGS
from nnport.frontends.registry import LIBRARIES, lowerings
from nnport.ir.ops.registry import EXPANSIONS

for table in (*map(lowerings, LIBRARIES), MAPPINGS, EXPANSIONS):
    common = dict(table._loaded())
    assert [name for name, entry in common.items() if table.load_all()[name] is not entry] == []
"""


def test_no_rare_family_replaces_a_common_operator():
    """The result would then depend on whether something else had needed that family."""
    run = python("-c", FAMILIES)
    assert run.status == 0, run.err


def test_a_plugin_replaces_an_operator_of_a_rare_family():
    code = "import nnport; from nnport.frontends.registry import lowerings; table = lowerings('tensorflow')\n"
    code += "nnport.register_legalizer('tensorflow', op='Mfcc')(print); assert dict(table)['Mfcc'] is print"
    assert python("-c", code).status == 0


def test_every_public_name_exists():
    assert all(getattr(nnport, name) is not None for name in nnport.__all__)
    with pytest.raises(AttributeError):
        _ = nnport.private
