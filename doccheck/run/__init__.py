"""Runs examples in processes of their own, and judges what they did."""
