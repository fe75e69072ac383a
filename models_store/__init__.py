"""Records and files of datasets, models and jobs."""
