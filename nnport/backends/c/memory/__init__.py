"""The static memory plan: in which order kernels run, which take turns, and where each tensor lies."""
