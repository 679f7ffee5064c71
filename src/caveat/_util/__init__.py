"""Small helpers that know nothing of surrogates."""
