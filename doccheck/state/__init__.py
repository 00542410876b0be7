"""What outlives a call: the baseline, the caches and the JSON report."""
