"""From a study's files to a machine that can be set to any configuration."""
