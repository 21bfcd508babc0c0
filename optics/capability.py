"""Whether an object offers a protocol."""

import functools
import inspect
from annotationlib import Format, get_annotations
from collections.abc import Callable
from typing import Any, NamedTuple, cast

# An annotation may name what only a type checker imports.
_signature = functools.partial(inspect.signature, annotation_format=Format.FORWARDREF)


class _Method(NamedTuple):
    name: str
    required: int
    """Arguments that are passed by place."""
    keywords: tuple[str, ...]


def offered[Capability](thing: object, protocol: Callable[[], Capability]) -> Capability | None:
    """``thing`` as the ``protocol``, or None if it lacks a member.

    Names alone do not do: a camera class may have a ``stream`` that is a flag, or that starts a live view. So each
    method must also take the protocol's arguments. ``protocol`` is a `typing.Protocol` class.
    """
    attributes, methods = _members(protocol)
    if not all(hasattr(thing, name) for name in attributes):
        return None
    if not all(_fits(getattr(thing, method.name, None), method) for method in methods):
        return None
    return cast(Capability, thing)


@functools.cache
def _members(protocol: Any) -> tuple[list[str], list[_Method]]:
    attributes = []
    methods = []
    for declared in protocol.__mro__:
        annotated = get_annotations(declared, format=Format.FORWARDREF)
        attributes += [name for name in annotated if not name.startswith("_")]
        for name, member in vars(declared).items():
            if inspect.isfunction(member) and not name.startswith("_"):
                _self, *parameters = _signature(member).parameters.values()
                keywords = tuple(parameter.name for parameter in parameters if parameter.default is not parameter.empty)
                methods.append(_Method(name, len(parameters) - len(keywords), keywords))
    return attributes, methods


def _fits(member: object, method: _Method) -> bool:
    if inspect.ismethod(member):  # reading a signature takes longer than a small frame, so once for each class
        return _class_takes(member.__func__, method.required + 1, method.keywords)
    return callable(member) and _takes(member, method.required, method.keywords)


def _takes(function: Callable[..., object], required: int, keywords: tuple[str, ...]) -> bool:
    try:
        _signature(function).bind(*[None] * required, **dict.fromkeys(keywords))
    except TypeError:
        return False
    except ValueError:  # a compiled method may have no signature to read
        return True
    return True


_class_takes = functools.lru_cache(_takes)
