"""A seeded search for a request that takes a server with little memory away from its other callers."""
