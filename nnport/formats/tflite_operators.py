"""TFLite's builtin operators: their numbers, the tables of their options, and the fields that are not numbers."""

from typing import NamedTuple

import tflite

from nnport.formats.tflite import enum_names

OPERATORS = enum_names(tflite.BuiltinOperator) | {209: "STABLEHLO_CASE"}
BUILTINS = frozenset(OPERATORS.values()) - {"CUSTOM"}


class OptionsTable(NamedTuple):
    """Its class, and the union and number under which an operator holds it."""

    kind: type
    union: str
    number: int


_TABLES = {
    name.lower(): OptionsTable(getattr(tflite, name), field, number)
    for field in ("BuiltinOptions", "BuiltinOptions2")
    for number, name in enum_names(getattr(tflite, field)).items()
    if number
}
# Any other operator's table has the operator's own name.
_NAMED_OTHERWISE = {
    **dict.fromkeys(["AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D"], "Pool2D"),
    **dict.fromkeys(["MEAN", "REDUCE_ALL", "REDUCE_ANY", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "SUM"], "Reducer"),
    **dict.fromkeys(["MULTINOMIAL", "RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM"], "Random"),
    "CONV_3D_TRANSPOSE": "Conv3D",
    "L2_NORMALIZATION": "L2Norm",
    "UNIDIRECTIONAL_SEQUENCE_RNN": "SequenceRNN",
}
ENUMS = {
    "combiner": enum_names(tflite.CombinerType),
    "fused_activation_function": enum_names(tflite.ActivationFunctionType),
    "kernel_type": enum_names(tflite.LSTMKernelType),
    "mode": enum_names(tflite.MirrorPadMode),
    "padding": enum_names(tflite.Padding),
    "reduce_function": enum_names(tflite.ReduceWindowFunction),
    "weights_format": enum_names(tflite.FullyConnectedOptionsWeightsFormat),
}
TYPE_FIELDS = {"idx_out_type", "in_data_type", "key_dtype", "out_data_type", "out_type", "output_type", "value_dtype"}


def table_of(op_type: str) -> OptionsTable | None:
    return _TABLES.get(_NAMED_OTHERWISE.get(op_type, op_type).replace("_", "").lower() + "options")
