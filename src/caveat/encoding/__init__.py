"""From the user's columns to standardised numbers, and back."""
