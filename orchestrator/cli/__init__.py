"""The `sdgbench` command. Heavy imports happen inside each command, so that `--help` answers at once."""
