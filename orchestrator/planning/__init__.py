"""From sweep files to run specs and table layouts. Nothing here trains, starts Ray or opens an image."""
