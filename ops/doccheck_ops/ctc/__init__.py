"""The CTC loss on raw logits."""
