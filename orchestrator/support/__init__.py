"""Files, the terminal and the process. Nothing here knows what a run is."""
