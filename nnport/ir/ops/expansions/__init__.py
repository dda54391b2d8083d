"""The built-in expansions, by family. They are imported when one is first asked for."""
