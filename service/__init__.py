"""The ways in: the HTTP API, the web console and the `chanest` command."""
