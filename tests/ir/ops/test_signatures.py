"""nnport's copies of onnx's facts. After a new release of onnx, run this file to write the signatures anew."""

import json

import onnx
import pytest

from nnport.ir.ops import schemas, signatures, type_codes


def table():
    names = sorted(each.name for each in onnx.defs.get_all_schemas() if schemas.schema(each.name))
    rows = [f"{json.dumps(name)}: {json.dumps(schemas.signature_row(schemas.schema(name)))}" for name in names]
    return "{\n" + ",\n".join(rows) + "\n}\n"


def test_the_signatures_are_onnxs():
    assert signatures.TABLE.read_text() == table()
    for name in schemas.core_operators():
        schema, signature = schemas.schema(name), signatures.signature(name)
        assert signature.input_counts == range(schema.min_input, schema.max_input + 1)
        assert signature.defaults == schemas.signature_at(name, signatures.CORE_OPSET).defaults


@pytest.mark.parametrize("code", onnx.TensorProto.DataType.values()[1:])
def test_the_type_codes_are_onnxs(code):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(code)
    assert (type_codes.dtype_of(code), type_codes.code_of(dtype)) == (dtype, code)


if __name__ == "__main__":
    signatures.TABLE.write_text(table())
