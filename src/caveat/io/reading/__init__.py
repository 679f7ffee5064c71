"""From a file of any supported format to a data frame."""
