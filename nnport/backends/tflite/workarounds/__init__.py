"""LiteRT's faults, by family. Importing this package fills the table."""

from nnport.registry import import_modules

import_modules(__name__)
