"""The lowerings of OpenVINO's layers, by family. One that changed between opsets asks for the layer's `opset`."""

from nnport.registry import import_modules

import_modules(__name__)
