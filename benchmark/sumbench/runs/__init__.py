"""Executes experiments: stores and resumes cells, writes results, and logs them to MLflow."""
