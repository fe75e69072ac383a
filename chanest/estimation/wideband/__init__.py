"""What a model knows of a band, and how a request meets the `receiver` with that knowledge."""
