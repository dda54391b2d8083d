"""The mappings to kernels, by family."""

from nnport.registry import import_modules

import_modules(__name__)
