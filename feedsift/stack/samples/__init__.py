"""Sample posts and pictures. They were made for this project, and report nothing real."""

from pathlib import Path

SAMPLES = Path(__file__).parent
