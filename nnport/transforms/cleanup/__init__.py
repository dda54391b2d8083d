"""Transforms that remove what a graph does not need."""

from nnport.registry import import_modules

import_modules(__name__)
