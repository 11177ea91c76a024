"""`python -m sdgbench` is the command, also in a checkout that is not installed."""

from sdgbench.orchestrator.cli.app import main

if __name__ == "__main__":
    main()
