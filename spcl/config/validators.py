"""Annotations that tell pydantic how to read a setting, without importing it: a GPU machine may not have it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any


class Limits:
    """Limits on a number (ge, gt, le, lt) or a list (min_length, max_length). List it first among the annotations."""

    def __init__(self, **limits: float) -> None:
        self.limits = limits

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return handler(source) | self.limits


@dataclass(frozen=True)
class Before:
    """Turns what a user typed into something of the type."""

    convert: Callable[[Any], Any]

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_before_validator_function(self.convert, handler(source))


@dataclass(frozen=True)
class After:
    """Checks or tidies a value of the type."""

    convert: Callable[[Any], Any]

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_after_validator_function(self.convert, handler(source))


@dataclass(frozen=True, eq=False)
class OneOf:
    """Accepts the names in a table of declarations."""

    names: Collection[str]

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.literal_schema(list(self.names))
