"""Computing on integers what a graph spells as floats between DequantizeLinear and QuantizeLinear."""
