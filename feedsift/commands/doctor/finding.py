"""What a check reports: how bad it is, and a sentence that ends with the fix."""

from typing import Literal

Finding = tuple[Literal["ok", "warn", "FAIL"], str]
