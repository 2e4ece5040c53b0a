"""Fields of a dataclass that are worked out only when somebody reads them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar, cast

Value = TypeVar("Value")
Class = TypeVar("Class", bound=type)


def later(make: Callable[..., Value], *arguments: Any) -> Value:
    """Stands for this call's result, in one of a class's `later_fields`."""
    return cast(Value, _Later(make, arguments))


def later_fields(*names: str) -> Callable[[Class], Class]:
    """Decorates a dataclass."""

    def decorate(owner: Class) -> Class:
        for name in names:
            setattr(owner, name, _Field(name))
        return owner

    return decorate


class _Later:
    """A copy or a pickle of it is one of its result."""

    def __init__(self, make: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._make, self._arguments = make, arguments

    @cached_property
    def value(self) -> Any:
        return self._make(*self._arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return _itself, (self.value,)


class _Field:
    def __init__(self, name: str) -> None:
        self._name = name

    def __set__(self, instance: object, given: Any) -> None:
        instance.__dict__[self._name] = given

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        given = self if instance is None else instance.__dict__[self._name]
        return given.value if isinstance(given, _Later) else given


def _itself(value: Value) -> Value:
    return value
