"""The server of FastMCP's client examples, for comparing the two command lines."""

from fastmcp import FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.utilities.types import Image

mcp = FastMCP("dropin")


@mcp.tool
def greet(name: str, loud: bool = False) -> str:
    """Greet someone."""
    return f"Grüß dich, {name}{'!' if loud else '.'}"


@mcp.tool
def add(a: int, b: int) -> int:
    return a + b


@mcp.tool
def create_item(name: str, tags: list[str] = [], note: str | None = None, unit: str = "kg") -> dict:
    return {"name": name, "tags": tags}


@mcp.tool
def draw():
    return Image(data=b"pixels", format="png")


@mcp.tool
def fail():
    raise ToolError("out of paper")


@mcp.resource("resource://docs/readme")
def readme() -> str:
    return "Read me."


@mcp.resource("resource://docs/logo", mime_type="image/png")
def logo() -> bytes:
    """The logo."""
    return b"pixels"


@mcp.prompt
def summarize(topic: str, style: str = "short") -> str:
    """Ask for a summary."""
    return f"Summarize {topic}, {style}."
