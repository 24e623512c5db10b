"""Arrays in, numbers out. Nothing here knows of HTTP, Pydantic or files."""
