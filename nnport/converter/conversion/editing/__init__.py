"""The options that change a model's interface."""
