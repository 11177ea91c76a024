"""Defaults that the command shows in its help, and the code beneath it uses too."""

RETRIES = 2
STALL_SECONDS = 3600
UI_HOST, UI_PORT = "127.0.0.1", 5000
