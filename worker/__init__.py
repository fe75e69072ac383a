"""Runs jobs on Celery."""
