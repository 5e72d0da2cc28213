"""The optional parts, and the libraries that each needs."""

from importlib.util import find_spec

from comind_pg.errors import MissingExtraError

# What needs each extra, and the modules that show it to be installed.
_EXTRAS = {
    "inspector": ("The inspector", ("jinja2", "starlette", "uvicorn")),
    "judge": ("The local judge", ("sentence_transformers",)),
    "langgraph": ("The LangGraph store", ("langgraph", "langchain_core")),
    "mcp": ("The MCP server", ("mcp", "mcp_types")),
    "openai-agents": ("The session for the OpenAI Agents SDK", ("agents",)),
    "pydantic-ai": ('A model whose name does not start with "openai:"', ("pydantic_ai",)),
    "rerank": ("The reranker", ("onnx", "safetensors")),
    "server": ("The HTTP server", ("fastapi", "mcp", "uvicorn")),
    "sentence-transformers": ("This embedder", ("sentence_transformers",)),
}


def require_extra(extra: str, needed_by: str | None = None) -> None:
    part, modules = _EXTRAS[extra]
    if not all(map(find_spec, modules)):
        raise MissingExtraError(f"{needed_by or part} needs an extra: pip install 'comind-pg[{extra}]'")
