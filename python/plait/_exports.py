"""Public names that are defined in private modules."""

from typing import Any


def adopt(namespace: dict[str, Any]) -> None:
    """Has all that is in a module's `__all__` claim to come from that module.

    Tracebacks and help then show the name that a user can import, and a pickle refers to no private
    module that a later release may move.
    """
    for name in namespace["__all__"]:
        namespace[name].__module__ = namespace["__name__"]
