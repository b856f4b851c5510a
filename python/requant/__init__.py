"""Run quantized ONNX and TFLite models, with the same answer everywhere.

>>> model = requant.load("model.tflite")
>>> (scores,) = model.run([picture], dequantize=True)
"""

from requant._core import Error, __version__
from requant._model import Model, Quantization, TensorInfo, load

__all__ = ["Error", "Model", "Quantization", "TensorInfo", "__version__", "load"]
