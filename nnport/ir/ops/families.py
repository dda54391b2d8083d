"""Facts about core operators, as sets of their names."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


COMMUTATIVE = _names("Add And BitwiseAnd BitwiseOr BitwiseXor Equal Max Mean Min Mul Or Sum Xor")

# One input, and a result of its shape and type in which each element depends only on the one in its place.
UNARY = _names("""
    Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Celu Cos Cosh Elu Erf Exp Expm1 Floor Gelu HardSigmoid
    HardSwish Identity LeakyRelu Log Log1p Mish Neg Not Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh
    Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu
""")
# Inputs of one type that broadcast against each other, and a result of that type.
ARITHMETIC = _names("Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Max Mean Min Mod Mul Or PRelu Sub Sum Xor")
COMPARISONS = _names("Equal Greater GreaterOrEqual Less LessOrEqual")
# Each element of the result depends only on the elements that broadcasting puts in its place.
ELEMENTWISE = UNARY | ARITHMETIC | COMPARISONS | _names("Cast Clip IsInf IsNaN Pow Where")

REDUCTIONS = _names("""
    ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare
""")
# The same elements in the same order, under another shape.
RESHAPES = _names("Flatten Reshape Squeeze Unsqueeze")
# Each element of the result is one of the first input's.
SELECTIONS = RESHAPES | _names("Expand Gather Slice Split Tile Transpose")
DATA_MOVEMENT = SELECTIONS | _names("Concat Identity")  # These compute nothing. All of Concat's inputs are data.
QDQ = _names("DequantizeLinear QuantizeLinear")
CONTROL_FLOW = _names("If Loop Scan")
PRODUCTS = _names("""
    Conv ConvInteger ConvTranspose DeformConv Einsum Gemm MatMul MatMulInteger MatMulNBits QLinearConv QLinearMatMul
""")
RECURRENT = _names("GRU LSTM RNN")
POOLS = _names("AveragePool LpPool MaxPool")
# Two runs may differ, so these are never folded or merged.
RANDOM = _names("Bernoulli Dropout Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike")
