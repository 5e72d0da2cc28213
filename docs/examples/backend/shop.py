"""A multi-tenant shop that stores each order and its memory in one transaction, and streams a chat."""

import json
import os
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Path, Request
from fastapi.responses import JSONResponse
from fastapi.security import APIKeyHeader
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel, Field
from shop_tables import Order
from sqlalchemy import create_engine
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import sessionmaker

from comind_pg import AsyncComind, Comind, InvalidInputError, TurnError


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Any]]:
    url = os.environ["SHOP_URL"]
    engine = create_engine(url)
    tenants = json.loads(os.environ["SHOP_API_KEYS"])
    # The blocking client shares the orders' transactions, and runs the background jobs. A chat needs no thread.
    with Comind(url) as db:
        async with AsyncComind(url, autonomy=False) as chats:
            yield {"db": db, "chats": chats, "sessions": sessionmaker(engine), "tenants": tenants}
    engine.dispose()


app = FastAPI(lifespan=lifespan)


def tenant_of(request: Request, key: Annotated[str, Depends(APIKeyHeader(name="X-API-Key"))]) -> str:
    """The tenant comes from the credential, never from something that the caller can choose."""
    if key not in request.state.tenants:
        raise HTTPException(401, "unknown API key")
    return str(request.state.tenants[key])


Tenant = Annotated[str, Depends(tenant_of)]
# No slash, since it becomes one part of a context's path.
Customer = Annotated[str, Path(pattern=r"^[\w-]{1,64}$")]


class NewOrder(BaseModel):
    number: int = Field(gt=0, lt=2**31)
    item: str = Field(pattern=r"^[^\x00]{1,200}$")


@app.post("/customers/{customer}/orders", status_code=201)
def place_order(request: Request, tenant: Tenant, customer: Customer, order: NewOrder) -> dict[str, str]:
    try:
        with request.state.sessions.begin() as session:
            mind = request.state.db.tenant(tenant).using(session)
            memory = mind.remember(f"Order {order.number}: {order.item}", context=f"customers/{customer}")
            session.add(Order(tenant=tenant, customer=customer, memory_id=memory.id, **order.model_dump()))
    except IntegrityError:
        raise HTTPException(409, f"order {order.number} exists already") from None
    return {"memory_id": memory.id}


@app.get("/customers/{customer}/memories")
def recall(request: Request, tenant: Tenant, customer: Customer, query: str) -> list[str]:
    return [hit.content for hit in request.state.db.tenant(tenant).recall(query, context=f"customers/{customer}")]


class Chat(BaseModel):
    message: str = Field(pattern=r"\S", max_length=10_000)
    thread: str = Field(default="chat", pattern=r"^[\w-]{1,64}$")


@app.post("/customers/{customer}/chat", response_class=EventSourceResponse)
async def chat(request: Request, tenant: Tenant, customer: Customer, chat: Chat) -> AsyncIterator[ServerSentEvent]:
    mind = request.state.chats.tenant(tenant).within(f"customers/{customer}")
    events = mind.stream_agent(chat.message, thread=chat.thread, instructions="You help the customers of a shop.")
    try:
        # If the browser goes away, closing the stream cancels the turn.
        async with aclosing(events):
            async for event in events:
                # Not the whole result: its trace holds the prompt, which is not for the customer.
                data = {"status": event.result.status} if event.result else {"text": event.text}
                yield ServerSentEvent(event=event.type, data=data)
    except TurnError:
        yield ServerSentEvent(event="error", data={"text": "The assistant is not available."})


@app.exception_handler(InvalidInputError)
def refuse(request: Request, error: InvalidInputError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 422)
