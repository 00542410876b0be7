"""A function for each use case. Each takes a `Project` and a `Request`, and yields events.

The command line, pytest and the Python interface only show those events. The runner and the
rewrites are imported where they are used, because a hook that only lints must start quickly.
"""
