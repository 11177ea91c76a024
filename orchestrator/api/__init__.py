"""The functions of `import sdgbench`, and beneath each the work that it shares with its command."""
