"""Work that is written once, as a generator of effects, and run by a blocking or an async driver."""

import asyncio
import concurrent.futures
import contextvars
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Generator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

Step = TypeVar("Step")
R = TypeVar("R")


class Effect(Generic[R]):
    """Something that a plan asks its driver to do. `yield from effect` gives the result, which is an `R`.

    The effects here need no database. `Query` and `Transaction`, in `store`, are the two that do.
    """

    def __iter__(self) -> "Plan[R]":
        result: R = yield self
        return result


# A generator that does no I/O itself: it yields effects, and returns an `R`.
Plan = Generator[Effect[Any], Any, R]


class LocalEffect(Effect[R], ABC):
    @abstractmethod
    def perform(self) -> R: ...

    @abstractmethod
    async def perform_async(self) -> R: ...


@dataclass(frozen=True)
class Offload(LocalEffect[R]):
    """Brief blocking work, such as embedding. Outside a `Transaction`, no connection of ours is held meanwhile."""

    work: Callable[[], R]

    def perform(self) -> R:
        return self.work()

    async def perform_async(self) -> R:
        return await asyncio.to_thread(self.work)


@dataclass(frozen=True)
class Wait(LocalEffect[None]):
    """Some time passes: less, if the future is done sooner."""

    seconds: float
    future: concurrent.futures.Future[Any] | None = None

    def perform(self) -> None:
        if self.future is None:
            time.sleep(self.seconds)
        else:
            concurrent.futures.wait([self.future], self.seconds)

    async def perform_async(self) -> None:
        loop, is_done = asyncio.get_running_loop(), asyncio.Event()

        def wake(_: object) -> None:
            with suppress(RuntimeError):  # The loop has closed, and nobody waits any more.
                loop.call_soon_threadsafe(is_done.set)

        if self.future:
            self.future.add_done_callback(wake)
        with suppress(TimeoutError):
            await asyncio.wait_for(is_done.wait(), self.seconds)


@dataclass(frozen=True)
class Spawn(LocalEffect[concurrent.futures.Future[object]]):
    """Starts an awaitable and gives its future. It runs on the caller's loop if there is one, for at most `seconds`."""

    awaitable: Awaitable[object]
    seconds: float

    async def _bounded(self) -> object:
        try:
            return await asyncio.wait_for(self.awaitable, self.seconds)
        except asyncio.CancelledError as error:
            raise TimeoutError("it was cancelled") from error

    def perform(self) -> concurrent.futures.Future[object]:
        return start(lambda: asyncio.run(self._bounded()))

    async def perform_async(self) -> concurrent.futures.Future[object]:
        return asyncio.run_coroutine_threadsafe(self._bounded(), asyncio.get_running_loop())


@dataclass(frozen=True)
class Shield(LocalEffect[None]):
    """Tells an async driver whether to let queries finish when its task is cancelled. See `shielded`."""

    is_on: bool

    def perform(self) -> None:
        pass

    async def perform_async(self) -> None:
        pass


def shielded(plan: Plan[R]) -> Plan[R]:
    """For a plan whose queries must not end with an unknown outcome.

    A cancellation that arrives during one of them is raised at the next effect that is not such a query.
    """
    yield from Shield(is_on=True)
    try:
        result = yield from plan
    except GeneratorExit:
        raise
    except BaseException:
        yield from Shield(is_on=False)
        raise
    yield from Shield(is_on=False)
    return result


@dataclass(frozen=True)
class Publish(LocalEffect[None]):
    """Hands an item to whoever reads the plan as a stream. See `Stream`."""

    item: object

    def perform(self) -> None:
        pass

    async def perform_async(self) -> None:
        pass


@dataclass(frozen=True)
class HasReader(LocalEffect[bool]):
    """Whether the plan is being read as a stream."""

    def perform(self) -> bool:
        return False

    async def perform_async(self) -> bool:
        return False


class StreamClosed(BaseException):
    """Raised in a plan whose reader has left. Unlike GeneratorExit, it lets the plan yield effects to clean up."""

    def __str__(self) -> str:
        return "the stream was closed before its end"


class Stream:
    """A plan, cut at each `Publish` into shorter plans. Between two of them nothing runs, and nothing is held."""

    def __init__(self, plan: Plan[object]) -> None:
        self._plan = plan

    def next(self) -> Plan[Publish | None]:
        """None once the plan has ended."""
        return self._until_published(self._plan.send, None)

    def close(self) -> Plan[None]:
        with suppress(StreamClosed):
            while (yield from self._until_published(self._plan.throw, StreamClosed())):
                pass

    def _until_published(self, resume: Callable[[Any], Effect[Any]], result: object) -> Plan[Publish | None]:
        while True:
            try:
                effect = resume(result)
            except StopIteration:
                return None
            if isinstance(effect, Publish):
                return effect
            try:
                result = isinstance(effect, HasReader) or (yield effect)
                resume = self._plan.send
            except GeneratorExit:
                self._plan.close()
                raise
            except BaseException as error:
                resume, result = self._plan.throw, error


def start(work: Callable[[], R]) -> concurrent.futures.Future[R]:
    """For work that may hang. It gets a thread of its own, so that it starves no pool and delays no exit."""
    future: concurrent.futures.Future[R] = concurrent.futures.Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], name="comind-call", daemon=True).start()
    return future


def drive(steps: Generator[Step, Any, R], perform: Callable[[Step], object]) -> R:
    """Perform each step that a generator yields, and hand it the result or the error."""
    resume: Callable[[Any], Step] = steps.send
    result: object = None
    while True:
        try:
            step = resume(result)
        except StopIteration as finished:
            return finished.value  # type: ignore[no-any-return]
        try:
            resume, result = steps.send, perform(step)
        except BaseException as error:
            resume, result = steps.throw, error


async def drive_async(steps: Generator[Step, Any, R], perform: Callable[[Step], Awaitable[object]]) -> R:
    resume: Callable[[Any], Step] = steps.send
    result: object = None
    while True:
        try:
            step = resume(result)
        except StopIteration as finished:
            return finished.value  # type: ignore[no-any-return]
        try:
            resume, result = steps.send, await perform(step)
        except BaseException as error:
            resume, result = steps.throw, error


def local(effect: Effect[R]) -> LocalEffect[R]:
    if not isinstance(effect, LocalEffect):
        raise TypeError(f"this driver cannot perform a {type(effect).__name__}")
    return effect
