"""What release 1.0.0 (commit e327700) answered, kept so that no later change loses any of it."""
