"""Whether an object offers a protocol."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

Capability = TypeVar("Capability")


def offered(thing: object, protocol: Callable[[], Capability]) -> Capability | None:
    """``thing`` as the ``protocol``, or None if it lacks a member.

    Names alone do not do: a camera class may have a ``stream`` that is a flag, or that starts a live view. So each
    method must also take the protocol's arguments. ``protocol`` is a `typing.Protocol` class.
    """
    for declared in cast(type, protocol).__mro__:
        if not all(hasattr(thing, name) for name in inspect.get_annotations(declared) if not name.startswith("_")):
            return None
        for name, member in vars(declared).items():
            is_method = inspect.isfunction(member) and not name.startswith("_")
            if is_method and not _takes_the_arguments(getattr(thing, name, None), member):
                return None
    return cast(Capability, thing)


def _takes_the_arguments(method: Any, declared: Callable[..., object]) -> bool:
    if not callable(method):
        return False
    _self, *parameters = inspect.signature(declared).parameters.values()
    by_place = [None for parameter in parameters if parameter.default is parameter.empty]
    by_name = {parameter.name: None for parameter in parameters if parameter.default is not parameter.empty}
    try:
        inspect.signature(method).bind(*by_place, **by_name)
    except TypeError:
        return False
    except ValueError:  # a compiled method may have no signature to read
        return True
    return True
