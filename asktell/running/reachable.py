"""What a user's function can reach: its closure, its data, and the globals that its code names."""

import contextlib
import copy
import dis
import functools
import gc
import itertools
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType, FunctionType, LazyImportType, ModuleType

# Their own globals hold nothing of the user's, and are slow to search.
_LIBRARIES = sys.stdlib_module_names | {"asktell", "numpy", "scipy", "torch"}
_UNNAMED_METHODS = {"__call__", "__init__", "__post_init__", "__getitem__", "__iter__", "__next__"}
_CONSTRUCTORS = ("__init__", "__post_init__")  # they store only in the object that they make

_LASTING_STORES = {"STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE"}
_STACK_SHUFFLES = ("SWAP", "EXTENDED_ARG")
_KEEPING_CALLS = {"append", "extend", "setdefault", "update", "setattr", "set_state", "setstate"}
_COPIERS = (copy, copy.copy, copy.deepcopy)
_MEMOIZERS = (type(functools.cache(abs)), functools.cached_property)


class Reachable:
    """Searches from `roots` for the objects of some `kinds`.

    Modules and classes are entered only by the names that the code uses, or else everything in
    the process would be reached.

    Attributes:
        found: The objects.
        may_keep_state: Whether any of the code caches, copies or stores something for later
            calls. Counting with `+=` is not storing.
    """

    def __init__(self, roots: Iterable[object], kinds: tuple[type, ...]) -> None:
        self.found: list[object] = []
        self.may_keep_state = False
        self._kinds = kinds
        self._names = set(_UNNAMED_METHODS)
        self._namespaces: list[ModuleType | type] = []
        seen: dict[int, object] = {}
        waiting = list(roots)
        while waiting:
            while waiting:
                thing = waiting.pop()
                if id(thing) not in seen:
                    seen[id(thing)] = thing
                    waiting.extend(self._visit(thing))
            waiting = [member for member in self._named_members() if id(member) not in seen]

    def _visit(self, thing: object) -> Iterable[object]:
        """Note `thing`, and return what it leads to."""
        kind = type(thing)  # not isinstance, which would run the code of a lazy proxy
        if issubclass(kind, self._kinds):
            self.found.append(thing)
            return ()
        if issubclass(kind, _MEMOIZERS) or any(thing is copier for copier in _COPIERS):
            self.may_keep_state = True
        if kind is FunctionType and isinstance(thing, FunctionType):
            return self._visit_function(thing)
        if issubclass(kind, ModuleType | type) and isinstance(thing, ModuleType | type):
            return self._visit_namespace(thing)
        if type(thing) is LazyImportType:
            with contextlib.suppress(ImportError):  # the function may never use it
                return [thing.resolve()]
            return ()
        if kind is FrameType:
            return ()
        return [item for item in gc.get_referents(thing) if type(item) not in (float, int, str)]

    def _visit_namespace(self, namespace: ModuleType | type) -> Iterable[object]:
        home = namespace.__module__ if isinstance(namespace, type) else namespace.__name__
        if _is_library(home):
            return ()
        self._namespaces.append(namespace)
        return namespace.__bases__ if isinstance(namespace, type) else ()

    def _visit_function(self, function: FunctionType) -> Iterator[object]:
        yield from (function.__closure__, function.__defaults__, function.__kwdefaults__)
        if _is_library(function.__globals__.get("__name__")):
            return
        yield vars(function)
        for code in _with_nested(function.__code__):
            self._names.update(code.co_names)
            instructions = list(dis.get_instructions(code))
            if code.co_name not in _CONSTRUCTORS and _stores_for_later(code, instructions):
                self.may_keep_state = True
            yield from (function.__globals__.get(name) for name in code.co_names)
            imported = (each.argval for each in instructions if each.opname == "IMPORT_NAME")
            yield from map(sys.modules.get, imported)

    def _named_members(self) -> Iterator[object]:
        for members in map(vars, self._namespaces):
            yield from (members[name] for name in members.keys() & self._names)


def _is_library(module_name: object) -> bool:
    return str(module_name).partition(".")[0] in _LIBRARIES


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


def _stores_for_later(code: CodeType, instructions: list[dis.Instruction]) -> bool:
    if _KEEPING_CALLS.intersection(code.co_names):
        return True
    steps = [each for each in instructions if not each.opname.startswith(_STACK_SHUFFLES)]
    for before, step in itertools.pairwise(steps):
        is_local = step.opname == "STORE_DEREF" and step.argval in code.co_cellvars
        if step.opname in _LASTING_STORES and not is_local and not _is_in_place(before):
            return True
    return False


def _is_in_place(step: dis.Instruction) -> bool:
    """Whether it is the operation of an assignment such as `+=`."""
    return step.opname == "BINARY_OP" and step.argrepr.endswith("=")
