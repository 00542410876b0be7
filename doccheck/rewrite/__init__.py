"""Rewrites: pure functions from text to edits, the check that they do no harm, and the one place that writes."""
