"""The per-place garbage collector, which keeps memory alive while a device may still be using it."""

from __future__ import annotations

import threading
from collections import deque
from typing import Any, Protocol

from paddle_cy._array._backend import backend_for
from paddle_cy._array._storage import Storage
from paddle_cy._place import Place, PlaceLike, as_place


class Stream(Protocol):
    """A device, as the queue of work that a collector waits for."""

    context: Any
    collector: GarbageCollector
    spare_events: list[Any]

    def record_event(self) -> Any: ...

    def synchronize(self) -> None: ...


class Hold:
    """Objects that wait for one point in a device's stream. Calling it waits, as `Storage.fence` must."""

    def __init__(self, device: Stream, objects: tuple[object, ...]) -> None:
        self.device, self.objects = device, objects
        self.event: Any = device.record_event()
        self.fenced: Storage | None = None

    def __call__(self) -> None:
        with self.device.context:
            self.event.synchronize()
        self.device.collector.collect()

    def fence_off(self, storage: Storage) -> None:
        """Makes the host wait for this point before it touches `storage`."""
        self.fenced, storage.fence = storage, self

    def end(self) -> None:
        if self.fenced is not None and self.fenced.fence is self:
            self.fenced.fence = None
        self.fenced, self.objects = None, ()
        # Whoever still waits on the event after it is recorded again only waits longer.
        self.device.spare_events.append(self.event)


class GarbageCollector:
    """Holds objects until the work that is queued on its place is done. A host place queues none."""

    def __init__(self, place: Place, device: Stream | None = None) -> None:
        self.place = place
        self._device = device
        self._holds: deque[Hold] = deque()
        self._lock = threading.RLock()

    def __repr__(self) -> str:
        return f"GarbageCollector({self.place!r}, holding {self.pending})"

    @property
    def pending(self) -> int:
        """How many holds have not ended yet."""
        return len(self._holds)

    def hold(self, *objects: object) -> None:
        """Keeps the objects alive until all that has been queued so far is done."""
        if self._device is not None:
            self._add(Hold(self._device, objects))

    def _add(self, hold: Hold) -> None:
        self._holds.append(hold)
        self.collect()

    def collect(self) -> None:
        """Lets go of what the stream has passed, without waiting."""
        if self._holds and self._device is not None:
            passed = []
            with self._device.context, self._lock:
                while self._holds and self._holds[0].event.query():
                    passed.append(self._holds.popleft())
            for hold in passed:
                hold.end()

    def wait(self) -> None:
        """Waits for the place's work, and lets go of everything."""
        if self._device is not None:
            self._device.synchronize()


# A device enters its own when it starts.
COLLECTORS: dict[Place, GarbageCollector] = {}


def collector_for(place: PlaceLike) -> GarbageCollector:
    """The one collector of a place. Raises PlaceUnavailableError if this machine lacks the place."""
    place = as_place(place)
    backend_for(place)
    return COLLECTORS.setdefault(place, GarbageCollector(place))
