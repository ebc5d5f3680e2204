"""The benchmark: cases as data, one runner, one report. Run `python -m bench --help`."""

import os

# Every library gets all the usable CPUs, or PADDLE_CY_NUM_THREADS. NumPy's BLAS reads this on import.
os.environ.pop("OMP_NUM_THREADS", None)
