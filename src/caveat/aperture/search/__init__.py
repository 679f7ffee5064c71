"""What is done with an aperture model: tune maps, the best settings, and their confirmation by tracking."""
