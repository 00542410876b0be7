"""Settings: what there is, the presets, and how they are read."""

from doccheck.config.load import check_preset, read_settings
from doccheck.config.schema import Settings

__all__ = ["Settings", "check_preset", "read_settings"]
