"""Pages and plots that show what a model can be used for."""
