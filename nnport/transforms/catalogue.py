"""The built-in transforms, and the named pipelines of them."""

from nnport.transforms import cleanup, dequantize, layout, linear, micro, npu, patterns, preprocessing, quantize  # noqa: F401

# These take turns until none finds anything more. Neighbouring rules run together, and a sweep ends their turn.
DEFAULT = [
    # Clean up first, so that a pattern has one spelling.
    "drop_dropout",
    "fold_constants",
    "remove_no_ops",
    "simplify_shapes",
    "merge_indexing",
    "merge_transposes",
    "merge_reshapes",
    "simplify_quantization",
    "merge_duplicates",  # A sweep,
    "share_weights",  # and another.
    # Patterns are found before a change of layout or a fold can break them up.
    "fuse_activations",
    "fuse_normalization",
    "fuse_reductions",
    "fuse_softmax",
    "fuse_rotary_embedding",
    "fuse_attention",
    "fuse_upsampling",
    "fuse_pixel_shuffle",
    "fuse_ctc_decoder",
    "fuse_dilated_conv",
    "fuse_grouped_conv",
    "count_loops",
    "fuse_recurrent_loops",
    "cancel_unstacking",
    "remove_transposes",  # A sweep.
    # With the transposes out of the way, the layers meet their neighbours.
    "fold_transposes",
    "share_transposes",
    "shrink_transposes",
    "move_reshapes",
    "fold_padding",
    "fold_scale_shift",
    "merge_scale_shift",
    "fuse_gemm",
    "fuse_recurrent_cells",  # A sweep, as are the rest.
    "remove_broadcasts",  # Not before the cells, whose first states are often spread zeros.
    "propagate_strides",
    "share_slices",
    "share_reshapes",
    "remove_dead_code",
]

# For a target whose channels come last, once its convolutions and pools stand between Transposes.
AFTER_LAYOUT_CHANGE = [
    *DEFAULT[DEFAULT.index("fold_constants") : DEFAULT.index("merge_duplicates") + 1],
    *("remove_transposes", "fold_transposes", "share_transposes", "shrink_transposes", "move_reshapes"),
    *("merge_scale_shift", "remove_broadcasts", "share_slices", "remove_dead_code"),
]

PIPELINES = {
    "none": [],
    "default": DEFAULT,
    "micro": [*DEFAULT, "pool_before_activation", "fuse_conv_pool"],
    "npu": [*DEFAULT, "focus_to_conv", "scale_to_layer", *DEFAULT],
}
