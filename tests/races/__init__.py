"""`test_races.py`, and what it takes to run it under ThreadSanitizer."""
