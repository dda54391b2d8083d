"""The runtime for each frontend's files. A target names its own."""

from nnport.runtimes.litert import LiteRT
from nnport.runtimes.onnxruntime import OnnxRuntime
from nnport.runtimes.runtime import Runtime
from nnport.runtimes.tensorflow import Keras, SavedModel, TensorFlow

SOURCE_RUNTIMES: dict[str, type[Runtime]] = {
    "graphdef": TensorFlow,
    "keras": Keras,
    "onnx": OnnxRuntime,
    "saved_model": SavedModel,
    "tflite": LiteRT,
}
