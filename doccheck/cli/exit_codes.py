"""The exit codes other than 0."""

FINDINGS = 1
BAD_USAGE = 2
NO_EXAMPLE = 5
INTERRUPTED = 130
