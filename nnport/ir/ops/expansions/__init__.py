"""The built-in expansions, by family."""

from nnport.registry import import_modules

import_modules(__name__)
