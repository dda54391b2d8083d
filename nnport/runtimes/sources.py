"""The runtime for each frontend's files. A target names its own."""

from nnport.runtimes.litert import LiteRT
from nnport.runtimes.onnxruntime import OnnxRuntime
from nnport.runtimes.openvino_source import OpenVinoSource
from nnport.runtimes.pytorch import PyTorch, Transformers
from nnport.runtimes.runtime import Runtime
from nnport.runtimes.tensorflow import Keras, SavedModel, TensorFlow

SOURCE_RUNTIMES: dict[str, type[Runtime]] = {
    "graphdef": TensorFlow,
    "hugging_face": Transformers,
    "keras": Keras,
    "onnx": OnnxRuntime,
    "openvino": OpenVinoSource,
    "pt2": PyTorch,
    "saved_model": SavedModel,
    "tflite": LiteRT,
}
