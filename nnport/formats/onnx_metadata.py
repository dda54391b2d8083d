"""How an ONNX file holds what a graph has and ONNX lacks, and the reverse."""

# The metadata entry that lists a model's state, in JSON, as pairs of an input's and an output's name.
STATES_KEY = "nnport.states"

# The graph's metadata keys for the descriptive fields of a ModelProto.
DESCRIPTIONS = {"onnx.doc_string": "doc_string", "onnx.domain": "domain", "onnx.model_version": "model_version"}
GRAPH_DESCRIPTION = "onnx.graph.doc_string"

# The graph's metadata key for the shapes that the file declared for its outputs, in JSON. On tensors, equal names
# promise equal sizes, which files do not keep to, so their names stay here until the model is written.
OUTPUT_SHAPES = "onnx.output_shapes"
