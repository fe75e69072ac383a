"""One module per kind of job. The API imports them all, so each loads heavy libraries inside `run`."""
