"""The benchmark: cases as data, one runner, one report. Run `python -m bench --help`."""
