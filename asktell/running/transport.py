"""What travels to a worker and back. Large things go once, and the worker keeps them."""

import pickle
import threading
import traceback
import uuid
from collections import OrderedDict
from typing import Any

import cloudpickle

_KEPT = 8  # a run needs its function and the latest generation or two
_shelf: OrderedDict[str, Any] = OrderedDict()
_shelf_lock = threading.Lock()


class Parcel:
    """Something that many tasks need, pickled at most once."""

    def __init__(self, content: Any) -> None:
        self.key, self.content = uuid.uuid4().hex, content
        self._packed: bytes | None = None

    def packed(self) -> bytes:
        if self._packed is None:
            try:
                self._packed = cloudpickle.dumps(self.content)
            except Exception as error:
                raise TypeError(
                    f"the function cannot be sent to workers: {error}. Create that object "
                    "inside the function, or pass a ThreadPoolExecutor as executor"
                ) from error
        return self._packed


class Missing:
    """A worker's reply when it lacks a parcel: the task must be sent again with it."""


class Delivery:
    """A parcel in one task. It pickles with the content if `full`, or else as only its key."""

    def __init__(self, parcel: Parcel, full: bool) -> None:
        self._parcel, self._full = parcel, full
        self.key = parcel.key

    def open(self) -> Any:
        return self._parcel.content

    def __reduce__(self) -> tuple[Any, ...]:
        return _Arrival, (self.key, self._parcel.packed() if self._full else None)


class _Arrival:
    """A delivery at the other end. It unpickles late, so that a failure is the task's."""

    def __init__(self, key: str, packed: bytes | None) -> None:
        self.key, self._packed = key, packed

    def open(self) -> Any:
        with _shelf_lock:
            if self.key not in _shelf:
                if self._packed is None:
                    return Missing
                _shelf[self.key] = pickle.loads(self._packed)
            _shelf.move_to_end(self.key)
            if len(_shelf) > _KEPT:
                _shelf.popitem(last=False)
            return _shelf[self.key]


class Letter:
    """What only one task needs. It may hold lambdas, and it too unpickles late."""

    def __init__(self, content: Any, packed: bytes | None = None) -> None:
        self._content, self._packed = content, packed

    def open(self) -> Any:
        return self._content if self._packed is None else pickle.loads(self._packed)

    def __reduce__(self) -> tuple[Any, ...]:
        return Letter, (None, self._packed or cloudpickle.dumps(self._content))


def shelve(delivery: Delivery) -> None:
    """Keep a delivery's content in this process. A forked worker gets it without pickling."""
    _shelf[delivery.key] = delivery.open()


class RemoteTraceback(Exception):
    """The traceback of an exception in a worker, as text."""


class Raised:
    """An exception on its way back. Pools lose tracebacks and break on those that do not pickle."""

    def __init__(self, error: BaseException) -> None:
        self.error = error

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            packed = cloudpickle.dumps(self.error)
            pickle.loads(packed)
        except Exception:
            stand_in = RuntimeError(f"{type(self.error).__name__}: {self.error}")
            kept = vars(self.error).keys() & {"candidate", "__notes__"}
            vars(stand_in).update({name: vars(self.error)[name] for name in kept})
            packed = cloudpickle.dumps(stand_in)
        text = "".join(traceback.format_exception(self.error))
        return _unpack_error, (packed, text)


def _unpack_error(packed: bytes, text: str) -> Raised:
    try:
        error = pickle.loads(packed)
    except Exception:  # its class exists only where the worker is
        error = RuntimeError("the function raised an exception in a worker")
    error.__cause__ = RemoteTraceback(f"\n{text}")
    return Raised(error)


def run_task(deliveries: list[Delivery], item: Letter) -> Any:
    """In a worker: call the first delivery with the item and the other deliveries."""
    try:
        function, *shared = opened = [delivery.open() for delivery in deliveries]
        if any(content is Missing for content in opened):
            return Missing
        return function(item.open(), *shared)
    except (Exception, SystemExit) as error:
        return Raised(error)
