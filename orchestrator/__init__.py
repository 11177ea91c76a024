"""From sweep files to tables: planning, training, tracking and reporting."""
