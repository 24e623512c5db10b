"""The benchmark: Scoreline and its peers take turns on fresh data, and must agree."""
