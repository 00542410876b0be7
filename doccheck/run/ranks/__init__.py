"""Runs one example on several processes, which talk through their framework's process group."""
