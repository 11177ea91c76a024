"""From sweep files to tables: planning, training, tracking and reporting."""

__all__: list[str] = []
