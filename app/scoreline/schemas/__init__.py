"""The contract: Pydantic requests and typed responses."""
