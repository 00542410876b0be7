"""Settings: what there is, the presets, and how they are read."""

from doccheck.settings.load import load_settings
from doccheck.settings.schema import Settings

__all__ = ["Settings", "load_settings"]
