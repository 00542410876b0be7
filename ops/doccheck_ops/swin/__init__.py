"""The fused add, LayerNorm, shift and window partition of a Swin block."""
