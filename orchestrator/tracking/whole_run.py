"""All that is recorded of one run, as a value. `train` writes it to a file, and `merge` carries it between stores."""

from pydantic import BaseModel, ConfigDict

Point = tuple[str, float, int, int]  # a key, its value, the time in milliseconds and the step, as MLflow orders them


class WholeRun(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    name: str
    status: str  # in MLflow's words
    start: int
    end: int | None = None
    tags: dict[str, str]  # with their prefixes
    parameters: dict[str, str]
    points: list[Point] = []

    def history(self) -> dict[tuple[str, int], float]:
        """By key and step. Of two values for one step, the later counts."""
        return {(key, step): value for key, value, _, step in sorted(self.points, key=lambda point: point[2])}
