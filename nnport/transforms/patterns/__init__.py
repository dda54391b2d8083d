"""Rewrites that recognize one operator in the several that spell it out."""

from nnport.registry import import_modules

import_modules(__name__)
