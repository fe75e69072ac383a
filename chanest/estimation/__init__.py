"""Channel estimators learned from a site's channels."""
