"""Sizes past which doccheck refuses. Each is far above what real projects bring."""

MIB = 1024 * 1024
FILE_BYTES = 16 * MIB
OUTPUT_BYTES = 32 * MIB
# How much of a text a report keeps.
REPORT_CHARACTERS = 8000
# Importing a module may take this much longer than the time-out, which is meant for examples.
IMPORT_GRACE_SECONDS = 20.0
