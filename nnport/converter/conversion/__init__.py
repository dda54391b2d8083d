"""From a model and options to a file: reading, editing, transforming and writing."""
