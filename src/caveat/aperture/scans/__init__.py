"""Tracks a study's configurations into a folder, and reads the folder."""
