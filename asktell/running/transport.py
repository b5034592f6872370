"""What travels to a worker and back. Large things go once, and the worker keeps them."""

import io
import operator
import pickle
import threading
import traceback
import uuid
from collections import OrderedDict
from collections.abc import Callable, Sequence
from types import FunctionType, LazyImportType
from typing import Any

import cloudpickle

_Reduced = tuple[Callable[..., object], tuple[object, ...]]

_FUNCTION_ATTRIBUTES = (
    *("__name__", "__qualname__", "__module__", "__doc__"),
    *("__defaults__", "__kwdefaults__", "__dict__"),
)
_CACHE_SIZE = 8  # a run needs its function and the latest generation or two
_cache: OrderedDict[str, object] = OrderedDict()
_cache_lock = threading.Lock()


class _Pickler(cloudpickle.Pickler):
    """cloudpickle knows no lazy imports, and evaluates annotations. Those may name what is imported
    only for a type checker, and such a function travels without them."""

    def reducer_override(self, thing: object) -> object:
        if type(thing) is LazyImportType:
            return operator.getitem, ([thing.resolve()], 0)
        try:
            return super().reducer_override(thing)
        except NameError:
            if not isinstance(thing, FunctionType):
                raise
            return super().reducer_override(_without_annotations(thing))


def _without_annotations(function: FunctionType) -> FunctionType:
    bare = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    for name in _FUNCTION_ATTRIBUTES:
        setattr(bare, name, getattr(function, name))
    return bare


def _dumps(value: object) -> bytes:
    file = io.BytesIO()
    _Pickler(file).dump(value)
    return file.getvalue()


class Broadcast[T]:
    """A value that many tasks need. It is pickled at most once, and each worker caches it.

    A worker that has a copy of its own passes it to `setup` first.
    """

    def __init__(self, value: T, setup: Callable[[T], None] | None = None) -> None:
        self.key, self.value, self.setup = uuid.uuid4().hex, value, setup
        self._pickled: bytes | None = None

    def pickled(self) -> bytes:
        if self._pickled is None:
            try:
                self._pickled = _dumps((self.value, self.setup))
            except Exception as error:
                raise TypeError(
                    f"the function cannot be sent to workers: {error}. Create that object "
                    "inside the function, or pass a ThreadPoolExecutor as executor"
                ) from error
        return self._pickled


class CacheMiss:
    """A worker's reply when it lacks a broadcast: the task must be sent again with its value."""


class BroadcastRef:
    """A broadcast in one task. It pickles as only its key, unless `with_value`."""

    def __init__(self, broadcast: Broadcast[Any], with_value: bool) -> None:
        self._broadcast, self._with_value = broadcast, with_value

    def get(self) -> Any:
        return self._broadcast.value

    def preload(self) -> None:
        """Fill the cache of a forked worker, which has its copy without pickling."""
        _store(self._broadcast.key, self._broadcast.value, self._broadcast.setup)

    def __reduce__(self) -> _Reduced:
        pickled = self._broadcast.pickled() if self._with_value else None
        return _ReceivedRef, (self._broadcast.key, pickled)


class _ReceivedRef:
    """A `BroadcastRef` at the other end. It unpickles late, so that a failure is the task's."""

    def __init__(self, key: str, pickled: bytes | None) -> None:
        self._key, self._pickled = key, pickled

    def get(self) -> Any:
        with _cache_lock:
            if self._key not in _cache:
                if self._pickled is None:
                    return CacheMiss
                _store(self._key, *pickle.loads(self._pickled))
            _cache.move_to_end(self._key)
            return _cache[self._key]

    def preload(self) -> None:
        self.get()


def _store[T](key: str, value: T, setup: Callable[[T], None] | None) -> None:
    if setup:
        setup(value)
    _cache[key] = value
    if len(_cache) > _CACHE_SIZE:
        _cache.popitem(last=False)


class TaskArgument:
    """What only one task needs. It may hold lambdas, and it too unpickles late."""

    def __init__(self, value: object, pickled: bytes | None = None) -> None:
        self._value, self._pickled = value, pickled

    def get(self) -> Any:
        return self._value if self._pickled is None else pickle.loads(self._pickled)

    def __reduce__(self) -> _Reduced:
        return TaskArgument, (None, self._pickled or _dumps(self._value))


class RemoteTraceback(Exception):
    """The traceback of an exception in a worker, as text."""


class RemoteError:
    """An exception on its way back. Pools lose tracebacks and break on those that do not pickle."""

    def __init__(self, error: BaseException) -> None:
        self.error = error

    def __reduce__(self) -> _Reduced:
        try:
            pickled = _dumps(self.error)
            pickle.loads(pickled)
        except Exception:
            stand_in = RuntimeError(f"{type(self.error).__name__}: {self.error}")
            kept = vars(self.error).keys() & {"candidate", "__notes__"}
            vars(stand_in).update({name: vars(self.error)[name] for name in kept})
            pickled = _dumps(stand_in)
        text = "".join(traceback.format_exception(self.error))
        return _unpickle_error, (pickled, text)


def _unpickle_error(pickled: bytes, text: str) -> RemoteError:
    try:
        error = pickle.loads(pickled)
    except Exception:  # its class exists only where the worker is
        error = RuntimeError("the function raised an exception in a worker")
    error.__cause__ = RemoteTraceback(f"\n{text}")
    return RemoteError(error)


class Call:
    """One task: the first broadcast is called with the argument and the other broadcasts.

    It is an object because Dask searches lists and tuples for tasks of its own.
    """

    def __init__(self, broadcasts: Sequence[BroadcastRef], argument: TaskArgument) -> None:
        self._broadcasts, self._argument = broadcasts, argument

    def __call__(self, _unique: str = "") -> object:
        try:
            values = [broadcast.get() for broadcast in self._broadcasts]
            if any(value is CacheMiss for value in values):
                return CacheMiss
            function, *shared = values
            return function(self._argument.get(), *shared)
        except (Exception, SystemExit) as error:
            return RemoteError(error)
