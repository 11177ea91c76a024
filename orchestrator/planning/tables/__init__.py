"""From RunSpecs to a Layout."""
