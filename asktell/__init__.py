"""Black-box optimization and direct policy search behind one ask/tell protocol."""

import lazy_loader

from .methods import METHODS, method_class

__version__ = "0.1.0"

# The public names stand once, in __init__.pyi, and are imported on first use.
_from_stub, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    # A newly registered method is exported even before the stub lists it.
    is_method = any(path.endswith(f".{name}") for path in METHODS.values())
    return method_class(name) if is_method else _from_stub(name)
