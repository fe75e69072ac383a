"""Small pictures of datasets and models, as numbers to draw. Their size does not grow with the data."""
