"""Each operation is written once, as a generator of effects, and run by a sync or an async driver."""

import functools
import inspect
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

from pydantic import ConfigDict, ValidationError, validate_call

from comind_pg.effects import LocalEffect, Plan, drive, drive_async
from comind_pg.errors import InvalidInputError, UnknownArgumentError
from comind_pg.store.calls import AsyncChannel, Channel
from comind_pg.store.transactions import Transaction
from comind_pg.types.base import describe

P = ParamSpec("P")
R = TypeVar("R")


def run(plan: Plan[R], channel: Channel) -> R:
    """Any other effect is a sequence of calls, which run atomically and give the rows of them all."""

    def perform(effect: Any) -> object:
        if isinstance(effect, Transaction):
            with effect.opened(channel) as held:
                return run(effect.plan, held)
        return effect.perform() if isinstance(effect, LocalEffect) else channel.run(effect)

    return drive(plan, perform)


async def run_async(plan: Plan[R], channel: AsyncChannel) -> R:
    async def perform(effect: Any) -> object:
        if isinstance(effect, Transaction):
            async with effect.opened_async(channel) as held:
                return await run_async(effect.plan, held)
        return await (effect.perform_async() if isinstance(effect, LocalEffect) else channel.run(effect))

    return await drive_async(plan, perform)


class operation(Generic[P, R]):
    """Marks a plan that a Blocking class runs when called, and an Awaiting class when awaited."""

    def __init__(self, plan: Callable[Concatenate[Any, P], Plan[R]]) -> None:
        self.plan = plan

    @functools.cached_property
    def _checked_plan(self) -> Callable[..., Plan[R]]:
        return validate_call(config=ConfigDict(arbitrary_types_allowed=True), validate_return=False)(self.plan)

    def start(self, *arguments: Any, **keywords: Any) -> Plan[R]:
        try:
            return self._checked_plan(*arguments, **keywords)
        except ValidationError as error:
            names = list(inspect.signature(self.plan).parameters)
            message = f"{self.plan.__name__}: {describe(error, names)}"
            if any(problem["type"].startswith("unexpected") for problem in error.errors()):
                raise UnknownArgumentError(f"{message}. It takes {', '.join(names[1:])}") from None
            raise InvalidInputError(message) from None

    @overload
    def __get__(self, instance: "Blocking", owner: type) -> Callable[P, R]: ...
    @overload
    def __get__(self, instance: "Awaiting", owner: type) -> Callable[P, Coroutine[Any, Any, R]]: ...
    @overload
    def __get__(self, instance: None, owner: type) -> "operation[P, R]": ...
    def __get__(self, instance: object, owner: type) -> object:
        # The overloads are for type checkers: both kinds of class replace operations with real methods.
        return self


def _replace_operations(cls: type, method_for: Callable[[operation[..., Any]], Callable[..., Any]]) -> None:
    for name, member in inspect.getmembers(cls, lambda member: isinstance(member, operation)):
        signature = inspect.signature(member.plan)
        method = functools.wraps(member.plan)(method_for(member))
        result = signature.return_annotation.__args__[-1]
        result = None if result is type(None) else result
        method.__annotations__ = method.__annotations__ | {"return": result}
        method.__dict__["__signature__"] = signature.replace(return_annotation=result)
        setattr(cls, name, method)


class Blocking:
    def __init_subclass__(cls) -> None:
        def method_for(planned: operation[..., Any]) -> Callable[..., Any]:
            def method(self: Blocking, /, *arguments: Any, **keywords: Any) -> Any:
                return self._run(planned.start(self, *arguments, **keywords))

            return method

        _replace_operations(cls, method_for)

    def _run(self, plan: Plan[R]) -> R:
        raise NotImplementedError


class Awaiting:
    def __init_subclass__(cls) -> None:
        def method_for(planned: operation[..., Any]) -> Callable[..., Any]:
            async def method(self: Awaiting, /, *arguments: Any, **keywords: Any) -> Any:
                return await self._run(planned.start(self, *arguments, **keywords))

            return method

        _replace_operations(cls, method_for)

    async def _run(self, plan: Plan[R]) -> R:
        raise NotImplementedError
