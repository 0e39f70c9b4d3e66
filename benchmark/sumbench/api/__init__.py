"""Hooks, plugin base classes and the data they exchange."""
