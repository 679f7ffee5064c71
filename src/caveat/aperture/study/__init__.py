"""What a study file says, checked, and the configurations that it asks for. Nothing here loads a lattice."""
