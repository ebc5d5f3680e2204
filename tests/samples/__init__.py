"""Stored samples, and what they were made of."""
