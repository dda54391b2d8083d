"""PyTorch, for an exported program or for a model of transformers."""

from pathlib import Path

from nnport.runtimes.runtime import Feed, Runtime


class PyTorch(Runtime):
    title, module, package = "PyTorch", "torch", "torch"

    def load(self, path: Path) -> None:
        from nnport.frontends.pytorch import decoding
        from nnport.runtimes.torch_interpreter import Interpreter

        self._interpreter = Interpreter(decoding.read_file(path, self.job.signature))

    def run(self, feed: Feed) -> Feed:
        return self._interpreter.run(feed, set(self.job.outputs))


class Transformers(Runtime):
    """It runs the model itself, so that the export is checked too."""

    title, module, package = "transformers", "transformers", "torch transformers"

    def load(self, path: Path) -> None:
        from nnport.frontends.pytorch import hugging_face

        self._task = hugging_face.load(path).requires_grad_(False)

    def run(self, feed: Feed) -> Feed:
        from nnport.frontends.pytorch.pretrained import offline
        from nnport.runtimes.torch_interpreter import to_numpy, to_torch

        if inner := feed.keys() - self._task.shapes.keys():
            raise ValueError(f"it cannot be fed {min(inner)!r}, which lies inside the model")
        with offline():
            results = self._task({name: to_torch(feed[name]) for name in self._task.shapes})
        return {name: to_numpy(value) for name, value in results.items()}
