"""The shipped sweep files, and the numbers printed in the CPerb paper."""

__all__: list[str] = []
