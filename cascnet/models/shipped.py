"""The pretrained checkpoints that are distributed with cascnet."""

from importlib.resources import files
from pathlib import Path

MODEL_CARD_FILE = "README.md"


def list_shipped_checkpoints() -> dict[str, Path]:
    """Return the directory of each shipped checkpoint, by name."""
    card_paths = sorted(Path(str(files("cascnet.checkpoints"))).glob(f"*/{MODEL_CARD_FILE}"))
    return {path.parent.name: path.parent for path in card_paths}


def read_card_summary(directory: Path) -> str:
    """Return the first paragraph after the title of a checkpoint's model card."""
    _, paragraph, *_ = (directory / MODEL_CARD_FILE).read_text(encoding="utf-8").split("\n\n")
    return " ".join(paragraph.split())
