"""The CUDA places. This build has no back end for them, so using one says so."""

from typing import NoReturn

from paddle_cy._backend import register_loader
from paddle_cy._place import CUDAPinnedPlace, CUDAPlace, Place, PlaceUnavailableError

__all__ = ["device_count", "is_available"]


def is_available() -> bool:
    """Whether tensors can be put on a CUDA device."""
    return False


def device_count() -> int:
    """How many CUDA devices can be used."""
    return 0


def _refuse(place: Place) -> NoReturn:
    raise PlaceUnavailableError(
        f"{place!r} is not available: this version of paddle_cy has no CUDA back end. Use CPUPlace()."
    )


register_loader(CUDAPlace, _refuse)
register_loader(CUDAPinnedPlace, _refuse)
