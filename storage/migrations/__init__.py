"""Alembic migrations. A released one is never edited, and imports nothing that may change."""
