"""The papers' methods and networks, and the user's own module."""
