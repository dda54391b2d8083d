"""The mappings, by family. Importing this package registers them all."""

from nnport.registry import import_modules

import_modules(__name__)
