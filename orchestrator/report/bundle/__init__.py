"""A bundle: a `train` folder that has all that a stranger needs for some tables, and no path of this machine."""
