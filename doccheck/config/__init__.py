"""Settings: what there is, the presets, and how they are read."""

from doccheck.config.load import (
    SETTINGS_FILE,
    check_preset,
    checked,
    nearest_file,
    parse_shard,
    parse_toml,
    read_settings,
    read_text,
    setting_types,
)
from doccheck.config.presets import PRESETS
from doccheck.config.schema import Replacement, Settings

__all__ = [
    "PRESETS",
    "SETTINGS_FILE",
    "Replacement",
    "Settings",
    "check_preset",
    "checked",
    "nearest_file",
    "parse_shard",
    "parse_toml",
    "read_settings",
    "read_text",
    "setting_types",
]
