"""Running a launch's jobs, in this process or through Ray Tune."""
