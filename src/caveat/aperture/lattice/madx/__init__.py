"""MAD-X files, read by MAD-X itself."""
