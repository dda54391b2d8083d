"""How ONNX's operators changed from opset to opset: upgrades to the core opset, and the way back down."""
