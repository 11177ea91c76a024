"""The networks that methods train beside the backbone, or put into it."""
