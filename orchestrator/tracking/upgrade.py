"""What older formats of a store or a `train` folder lack, filled in as they are read. Only the newest is written."""

OLDEST_FORMAT, NEWEST_FORMAT = 1, 3
