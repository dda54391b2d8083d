"""TFLite's builtin operators: the tables of their options, and the fields that are not numbers."""

from typing import NamedTuple

from nnport.formats.tflite_schema import OPERATORS, UNIONS

BUILTINS = frozenset(OPERATORS) - {"CUSTOM"}


class OptionsTable(NamedTuple):
    """Its name, and the union and number under which an operator holds it."""

    kind: str
    union: str
    number: int


_TABLES = {
    name.lower(): OptionsTable(f"{name}Options", union, number)
    for union, names in UNIONS.items()
    for number, name in enumerate(names, 1)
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
    "combiner": ("SUM", "MEAN", "SQRTN"),
    "fused_activation_function": ("NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT"),
    "kernel_type": ("FULL", "BASIC"),
    "mode": ("REFLECT", "SYMMETRIC"),
    "padding": ("SAME", "VALID"),
    "reduce_function": ("UNSUPPORTED", "ADD", "MUL", "MINIMUM", "MAXIMUM", "ALL", "ANY"),
    "weights_format": ("DEFAULT", "SHUFFLED4x16INT8"),
}
TYPE_FIELDS = {"idx_out_type", "in_data_type", "key_dtype", "out_data_type", "out_type", "output_type", "value_dtype"}


def table_of(op_type: str) -> OptionsTable | None:
    return _TABLES.get(_NAMED_OTHERWISE.get(op_type, op_type).replace("_", "").lower())
