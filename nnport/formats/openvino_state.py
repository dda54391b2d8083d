"""How an IR holds a decoder's cache as state."""

BEAM_INPUT = "beam_idx"
# In the metadata, as JSON. For each variable: the source's output that continued it, and the axis of its batch.
CACHES_KEY = "nnport.caches"
