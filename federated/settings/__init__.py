"""Study and site files."""

from federated.settings.files import Section, SettingsPath, read_settings

__all__ = ["Section", "SettingsPath", "read_settings"]
