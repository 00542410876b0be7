"""Settings: what there is, the presets, and how they are read."""

from doccheck.config.load import SETTINGS_FILE, check_preset, nearest_file, read_settings
from doccheck.config.schema import Settings

__all__ = ["SETTINGS_FILE", "Settings", "check_preset", "nearest_file", "read_settings"]
