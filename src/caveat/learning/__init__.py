"""Campaigns: simulate, learn, and choose what to simulate next."""
