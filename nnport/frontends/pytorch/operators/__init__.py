"""The lowering of each of torch's operators, by family."""

from nnport.registry import import_modules

import_modules(__name__)
