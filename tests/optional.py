"""Packages that some tests compare with, but that may be missing."""

import pytest


class SkipIfMissing:
    """Stands for a module, and skips the test that uses it where it is not installed."""

    def __init__(self, name):
        self._name = name

    def __getattr__(self, attribute):
        if attribute.startswith(("_", "pytest")):  # collection probes every name in a test module
            raise AttributeError(attribute)
        return getattr(pytest.importorskip(self._name), attribute)


torch = SkipIfMissing("torch")
Image = SkipIfMissing("PIL.Image")
einops = SkipIfMissing("einops.array_api")
mpl = SkipIfMissing("matplotlib.figure")
pd = SkipIfMissing("pandas")
xr = SkipIfMissing("xarray")
