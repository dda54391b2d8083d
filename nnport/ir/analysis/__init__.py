"""What is known of a graph: its values, its quantization, its memory, and what reaches what."""
