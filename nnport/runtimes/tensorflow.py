"""TensorFlow, kept from acting outside the model, which it would do on the word of a stranger's file."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from nnport.frontends.tensorflow import keras_files
from nnport.runtimes.runtime import Feed, Runtime

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

# Every SavedModel holds some of these for saving itself. They have no results.
_WRITERS = re.compile(r"Save|SaveV2|SaveSlices|MergeV2Checkpoints|(Create|Flush|Close)Summary\w*Writer|Write\w*Summary")
_REFUSED = re.compile(
    r"WriteFile|PyFunc|DebugIdentityV|Rpc|DataService|DistributedSave|ToTFRecord|(Save|Cache|Snapshot|Register)Dataset"
)


class TensorFlow(Runtime):
    """For a GraphDef."""

    title, module, package = "TensorFlow", "tensorflow", "tensorflow"

    def load(self, path: Path) -> None:
        import tensorflow as tf

        config = tf.compat.v1.ConfigProto(allow_soft_placement=True)
        config.graph_options.rewrite_options.disable_meta_optimizer = not self.job.other_kernels
        self._session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
        with self._session.graph.as_default():
            self._inputs, outputs = self._import(path)
        found = {name: self._tensor(outputs.get(name, name)) for name in self.job.outputs}
        self._fetches = {n: t for n, t in found.items() if t is not None and t.dtype.is_numpy_compatible}

    def _import(self, path: Path) -> list[dict[str, str]]:
        """Fill the session's graph. Returns the tensors' names for a signature's inputs, and for its outputs."""
        import tensorflow as tf
        from google.protobuf import message, text_format

        graph_def = tf.compat.v1.GraphDef()
        try:
            graph_def.ParseFromString(path.read_bytes())
        except message.DecodeError:
            text_format.Parse(path.read_text(encoding="utf-8-sig"), graph_def := tf.compat.v1.GraphDef())
        _disarm(graph_def)
        fed = {name.rpartition(":")[0] for name in self.job.inputs}
        for node in graph_def.node:  # The options may have given an input another shape.
            node.attr.pop("_output_shapes", None)
            if node.op == "Placeholder" and node.name in fed:
                node.attr.pop("shape", None)
        tf.import_graph_def(graph_def, name="")
        return [{}, {}]

    def _tensor(self, name: str) -> Any:
        try:
            return self._session.graph.get_tensor_by_name(name)
        except (KeyError, ValueError):
            return None

    def run(self, feed: Feed) -> Feed:
        values = {self._tensor(self._inputs.get(name, name)): value for name, value in feed.items()}
        return dict(self._session.run(self._fetches, values))


class SavedModel(TensorFlow):
    def _import(self, path: Path) -> list[dict[str, str]]:
        from tensorflow.python.saved_model import loader_impl

        loader = loader_impl.SavedModelLoader(str(path if path.is_dir() else path.parent))
        graphs = loader.saved_model.meta_graphs
        meta = next((each for each in graphs if "serve" in each.meta_info_def.tags), graphs[0])
        _disarm(meta.graph_def)
        signatures = loader.load(self._session, meta.meta_info_def.tags).signature_def
        public = sorted(name for name in signatures if not name.startswith("__"))
        signature = signatures[self.job.signature or ("serving_default" if "serving_default" in public else public[0])]
        return [{key: tensor.name for key, tensor in side.items()} for side in (signature.inputs, signature.outputs)]


class Keras(TensorFlow):
    def load(self, path: Path) -> None:
        self._model = keras_files.load_model(path)

    def run(self, feed: Feed) -> Feed:
        import tensorflow as tf

        names = keras_files.input_names(self._model) if len(feed) > 1 else list(feed)
        results = self._model([feed[name] for name in names] if len(feed) > 1 else feed[names[0]], training=False)
        named = results if isinstance(results, dict) else dict(zip(self.job.outputs, tf.nest.flatten(results)))
        return {name: np.asarray(value) for name, value in named.items()}


def _disarm(graph_def: Any) -> None:
    """Make the operators that save files do nothing, and refuse the others that reach out."""
    functions = (node for function in graph_def.library.function for node in function.node_def)
    for node in (*graph_def.node, *functions):
        prints_to_file = node.op == "PrintV2" and node.attr["output_stream"].s.startswith(b"file://")
        if prints_to_file or _REFUSED.search(node.op):
            raise RuntimeError(f"its {node.op} operator would act outside the model, so it was not run")
        if _WRITERS.fullmatch(node.op):
            node.op = "NoOp"
            node.input[:] = [name for name in node.input if name.startswith("^")]
            node.attr.clear()
