"""Figures of results. Importing any module here loads matplotlib."""
