"""Leaderboards: see docs/leaderboards.md."""
