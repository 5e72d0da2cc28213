"""Each operation is written once, as a generator of effects, and run by a sync or an async driver."""

import asyncio
import contextvars
import functools
import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine, Generator, Iterator
from types import NoneType
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, get_args, overload

from pydantic import ConfigDict, ValidationError, validate_call

from comind_pg.effects import Effect, Plan, Shield, Stream, drive, drive_async, local
from comind_pg.errors import InvalidInputError, UnknownArgumentError
from comind_pg.store.calls import NO_LANE, AsyncChannel, Channel, Query
from comind_pg.store.transactions import Transaction
from comind_pg.types.base import describe

P = ParamSpec("P")
R = TypeVar("R")

# How long a shielded query may put off a cancellation. One that takes longer is waiting for something.
_SHIELD_SECONDS = 3
# An event loop holds its tasks only weakly.
_closing: set[asyncio.Task[None]] = set()


def run(plan: Plan[R], channel: Channel) -> R:
    lane = NO_LANE

    def perform(effect: Effect[Any]) -> object:
        nonlocal lane
        if isinstance(effect, Query):
            lane = lane.of(effect)
            return channel.run(effect.calls, lane)
        if isinstance(effect, Transaction):
            with effect.opened(channel) as held:
                return run(effect.plan, held)
        return local(effect).perform()

    return drive(plan, perform)


class _Cancellation:
    """Holds a task's cancellation back while a shielded query finishes."""

    def __init__(self) -> None:
        self.is_shielded = False
        self._held: asyncio.CancelledError | None = None

    def raise_if_held(self) -> None:
        if error := self._held:
            self._held = None
            raise error

    async def shield(self, query: Awaitable[R]) -> R:
        task = asyncio.ensure_future(query)
        give_up: asyncio.TimerHandle | None = None
        while not task.done():
            if self._held and give_up is None:
                give_up = task.get_loop().call_later(_SHIELD_SECONDS, task.cancel)
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as error:
                self._held = error
        if give_up:
            give_up.cancel()
        if task.cancelled() or task.exception():
            self.raise_if_held()
        return task.result()


async def run_async(plan: Plan[R], channel: AsyncChannel) -> R:
    lane, cancellation = NO_LANE, _Cancellation()

    async def perform(effect: Effect[Any]) -> object:
        nonlocal lane
        if isinstance(effect, Shield):
            cancellation.is_shielded = effect.is_on
            return None
        if isinstance(effect, Query) and cancellation.is_shielded:
            lane = lane.of(effect)
            return await cancellation.shield(channel.run(effect.calls, lane))
        cancellation.raise_if_held()
        if isinstance(effect, Query):
            lane = lane.of(effect)
            return await channel.run(effect.calls, lane)
        if isinstance(effect, Transaction):
            async with effect.opened_async(channel) as held:
                return await run_async(effect.plan, held)
        return await local(effect).perform_async()

    try:
        return await drive_async(plan, perform)
    finally:
        cancellation.raise_if_held()


class _Planned(Generic[P, R]):
    """A function that returns a plan, on its way to being a method.

    The class supplies the function's first argument, such as a session. The others are checked by their annotations.
    """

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


class operation(_Planned[P, R]):
    """A Blocking class runs its plan, and an Awaiting class awaits it."""

    @overload
    def __get__(self, instance: "Blocking", owner: type) -> Callable[P, R]: ...
    @overload
    def __get__(self, instance: "Awaiting", owner: type) -> Callable[P, Coroutine[Any, Any, R]]: ...
    @overload
    def __get__(self, instance: None, owner: type) -> "operation[P, R]": ...
    def __get__(self, instance: object, owner: type) -> object:
        # The overloads are for type checkers: both kinds of class replace operations with real methods.
        return self


class streaming(_Planned[P, R]):
    """Its method gives the items that its plan publishes, which are of the type that the plan returns."""

    @overload
    def __get__(self, instance: "Blocking", owner: type) -> Callable[P, Generator[R, None, None]]: ...
    @overload
    def __get__(self, instance: "Awaiting", owner: type) -> Callable[P, AsyncGenerator[R, None]]: ...
    @overload
    def __get__(self, instance: None, owner: type) -> "streaming[P, R]": ...
    def __get__(self, instance: object, owner: type) -> object:
        return self


def _replace(cls: type, kind: type, method_for: Callable[[Any], Callable[..., Any]], giving: Any = None) -> None:
    """Each becomes a real method, so that `help` and `inspect` show its own arguments and result."""
    for name, member in inspect.getmembers(cls, lambda member: isinstance(member, kind)):
        signature = inspect.signature(member.plan)
        supplied, *parameters = signature.parameters.values()
        result = get_args(signature.return_annotation)[-1]
        if result is NoneType:
            result = None
        elif giving:
            result = giving[result]

        method = functools.wraps(member.plan)(method_for(member))
        method.__qualname__ = f"{cls.__name__}.{name}"
        method.__annotations__ = {each.name: each.annotation for each in parameters} | {"return": result}
        method.__dict__["__signature__"] = signature.replace(
            parameters=[inspect.Parameter("self", supplied.kind), *parameters], return_annotation=result
        )
        setattr(cls, name, method)


class Blocking:
    def __init_subclass__(cls) -> None:
        def method_for(planned: operation[..., Any]) -> Callable[..., Any]:
            def method(self: Blocking, /, *arguments: Any, **keywords: Any) -> Any:
                return self._run(lambda first: planned.start(first, *arguments, **keywords))

            return method

        def stream_for(planned: streaming[..., Any]) -> Callable[..., Any]:
            def method(self: Blocking, /, *arguments: Any, **keywords: Any) -> Any:
                return self._read(Stream(planned.start(self._first, *arguments, **keywords)))

            return method

        _replace(cls, operation, method_for)
        _replace(cls, streaming, stream_for, Iterator)

    _first: Any

    def _run(self, start: Callable[[Any], Plan[R]]) -> R:
        """Give `start` the first argument of an operation, and run the plan that it returns."""
        raise NotImplementedError

    def _read(self, stream: Stream) -> Iterator[object]:
        # A context of its own, or the plan's spans would be current in the reader's code too.
        context = contextvars.copy_context()
        try:
            while published := context.run(self._run, lambda _: stream.next()):
                yield published.item
        finally:
            context.run(self._run, lambda _: stream.close())


class Awaiting:
    def __init_subclass__(cls) -> None:
        def method_for(planned: operation[..., Any]) -> Callable[..., Any]:
            async def method(self: Awaiting, /, *arguments: Any, **keywords: Any) -> Any:
                return await self._run(lambda first: planned.start(first, *arguments, **keywords))

            return method

        def stream_for(planned: streaming[..., Any]) -> Callable[..., Any]:
            def method(self: Awaiting, /, *arguments: Any, **keywords: Any) -> Any:
                return self._read(Stream(planned.start(self._first, *arguments, **keywords)))

            return method

        _replace(cls, operation, method_for)
        _replace(cls, streaming, stream_for, AsyncIterator)

    _first: Any

    async def _run(self, start: Callable[[Any], Plan[R]]) -> R:
        raise NotImplementedError

    async def _read(self, stream: Stream) -> AsyncIterator[object]:
        context, leg = contextvars.copy_context(), None

        async def close() -> None:
            if leg and not leg.done():
                leg.cancel()
                await asyncio.wait([leg])
            await self._run(lambda _: stream.close())

        try:
            while True:
                leg = asyncio.create_task(self._run(lambda _: stream.next()), context=context)
                if not (published := await asyncio.shield(leg)):
                    return
                yield published.item
        finally:
            # A server cancels again at each await once its client has gone, so the cleaning up is a task of its own.
            closing = asyncio.create_task(close(), context=context)
            _closing.add(closing)
            closing.add_done_callback(_closing.discard)
            await asyncio.shield(closing)
