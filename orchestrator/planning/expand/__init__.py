"""From a Sweep to RunSpecs."""
