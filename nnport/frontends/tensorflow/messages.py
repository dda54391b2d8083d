"""The part of TensorFlow's protobuf messages that models need, in a private pool that coexists with TensorFlow."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Each DataType in the order of its number, with the name of the dtype that stores it.
DATA_TYPES = {
    "INVALID": "void", "FLOAT": "float32", "DOUBLE": "float64", "INT32": "int32", "UINT8": "uint8", "INT16": "int16",
    "INT8": "int8", "STRING": "object", "COMPLEX64": "complex64", "INT64": "int64", "BOOL": "bool", "QINT8": "int8",
    "QUINT8": "uint8", "QINT32": "int32", "BFLOAT16": "bfloat16", "QINT16": "int16", "QUINT16": "uint16",
    "UINT16": "uint16", "COMPLEX128": "complex128", "HALF": "float16", "RESOURCE": "void", "VARIANT": "void",
    "UINT32": "uint32", "UINT64": "uint64", "FLOAT8_E5M2": "float8_e5m2", "FLOAT8_E4M3FN": "float8_e4m3fn",
    "FLOAT8_E4M3FNUZ": "float8_e4m3fnuz", "FLOAT8_E4M3B11FNUZ": "void", "FLOAT8_E5M2FNUZ": "float8_e5m2fnuz",
    "INT4": "int4", "UINT4": "uint4", "INT2": "int2", "UINT2": "uint2", "FLOAT4_E2M1FN": "float4_e2m1fn",
}  # fmt: skip
REFERENCE_OFFSET = 100  # What a reference to a TF1 variable adds to its type's number.

# A field is "number name type". After the type, * means repeated, and ? one of the message's alternatives.
# A map is declared as the list of entries that it is in a file.
MESSAGES = {
    "GraphDef": "1 node NodeDef*, 2 library FunctionDefLibrary, 4 versions VersionDef",
    "VersionDef": "1 producer int32",
    "NodeDef": "1 name string, 2 op string, 3 input string*, 5 attr AttrEntry*",
    "AttrEntry": "1 key string, 2 value AttrValue",
    "AttrValue": "1 list ListValue?, 2 s bytes?, 3 i int64?, 4 f float?, 5 b bool?, 6 type DataType?, "
    "7 shape TensorShapeProto?, 8 tensor TensorProto?, 9 placeholder string?, 10 func NameAttrList?",
    "ListValue": "2 s bytes*, 3 i int64*, 4 f float*, 5 b bool*, 6 type DataType*, 7 shape TensorShapeProto*, "
    "8 tensor TensorProto*, 9 func NameAttrList*",
    "NameAttrList": "1 name string, 2 attr AttrEntry*",
    "TensorShapeProto": "2 dim Dim*, 3 unknown_rank bool",
    "Dim": "1 size int64",
    "TensorProto": "1 dtype DataType, 2 tensor_shape TensorShapeProto, 4 tensor_content bytes, 5 float_val float*, "
    "6 double_val double*, 7 int_val int32*, 8 string_val bytes*, 9 scomplex_val float*, 10 int64_val int64*, "
    "11 bool_val bool*, 12 dcomplex_val double*, 13 half_val int32*, 16 uint32_val uint32*, 17 uint64_val uint64*, "
    "18 float8_val bytes",
    "FunctionDefLibrary": "1 function FunctionDef*",
    "FunctionDef": "1 signature OpDef, 3 node_def NodeDef*, 4 ret TextEntry*",
    "TextEntry": "1 key string, 2 value string",
    "OpDef": "1 name string, 2 input_arg ArgDef*, 3 output_arg ArgDef*",
    "ArgDef": "1 name string, 3 type DataType",
    "SavedModel": "1 saved_model_schema_version int64, 2 meta_graphs MetaGraphDef*",
    "MetaGraphDef": "1 meta_info_def MetaInfoDef, 2 graph_def GraphDef, 3 saver_def SaverDef, "
    "4 collection_def CollectionEntry*, 5 signature_def SignatureEntry*",
    "MetaInfoDef": "4 tags string*",
    "SaverDef": "3 restore_op_name string",
    "CollectionEntry": "1 key string, 2 value CollectionDef",
    "CollectionDef": "1 node_list NodeList",
    "NodeList": "1 value string*",
    "SignatureEntry": "1 key string, 2 value SignatureDef",
    "SignatureDef": "1 inputs TensorEntry*, 2 outputs TensorEntry*",
    "TensorEntry": "1 key string, 2 value TensorInfo",
    "TensorInfo": "1 name string, 2 dtype DataType, 3 tensor_shape TensorShapeProto",
    "BundleHeaderProto": "1 num_shards int32, 2 endianness int32",
    "BundleEntryProto": "1 dtype DataType, 2 shape TensorShapeProto, 3 shard_id int32, 4 offset int64, 5 size int64, "
    "6 crc32c fixed32, 7 slices TensorSliceProto*",
    "TensorSliceProto": "1 extent Extent*",
    "Extent": "1 start int64, 2 length int64?",
}


def _declare_field(message: descriptor_pb2.DescriptorProto, number: str, name: str, spelling: str) -> None:
    field = message.field.add(name=name, number=int(number))
    field.label = field.LABEL_REPEATED if spelling.endswith("*") else field.LABEL_OPTIONAL
    kind = spelling.rstrip("*?")
    if kind.islower():
        field.type = getattr(field, f"TYPE_{kind.upper()}")
    else:
        field.type = field.TYPE_MESSAGE if kind in MESSAGES else field.TYPE_ENUM
        field.type_name = f".tensorflow.{kind}"
    if spelling.endswith("?"):
        field.oneof_index = 0


def _declare() -> descriptor_pool.DescriptorPool:
    file = descriptor_pb2.FileDescriptorProto(name="tensorflow.proto", package="tensorflow", syntax="proto3")
    data_type = file.enum_type.add(name="DataType")
    for number, name in enumerate(DATA_TYPES):
        data_type.value.add(name=f"DT_{name}", number=number)
        if number:
            data_type.value.add(name=f"DT_{name}_REF", number=number + REFERENCE_OFFSET)
    for name, fields in MESSAGES.items():
        message = file.message_type.add(name=name)
        if "?" in fields:
            message.oneof_decl.add(name="kind")
        for field in fields.split(","):
            _declare_field(message, *field.split())
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return pool


_POOL = _declare()


def new(name: str) -> Any:
    """An empty message of this type."""
    return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(f"tensorflow.{name}"))()
