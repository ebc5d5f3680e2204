"""The ops, one file for each family: their records and their public functions."""
