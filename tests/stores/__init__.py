from pathlib import Path

STORES = Path(__file__).parent
