"""LiteRT's faults."""
