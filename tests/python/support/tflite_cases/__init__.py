"""Random instances of each TFLite operator, and the runtime that defines each one's result."""

from support.tflite_cases import arithmetic, layers, movement
from support.tflite_cases.registry import CASES

__all__ = ["CASES", "arithmetic", "layers", "movement"]
