"""The lowerings of TFLite's operators, by family. Each sees floats where the file has quantized tensors."""

from nnport.registry import import_modules

import_modules(__name__)
