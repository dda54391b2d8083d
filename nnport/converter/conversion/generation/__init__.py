"""Seeded inputs that a model accepts and that exercise it, for users who give no data."""
