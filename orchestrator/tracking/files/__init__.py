"""The plain files of a store and of a `train` folder."""
