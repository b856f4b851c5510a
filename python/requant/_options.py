"""The arguments that several functions share, and the warnings that they give."""

import operator
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from requant import _core

Shapes = Mapping[str, Sequence[int] | int]
BackendOptions = Mapping[str, object]


def sizes_of(shape: Sequence[int] | int) -> tuple[int, ...]:
    """A named dimension's size may stand alone."""
    return (int(shape),) if isinstance(shape, int | np.integer) else tuple(shape)


class ModelWarning(UserWarning):
    """Something that a model's user should know, such as which nodes an accelerator left on the CPU."""


def warn_of(sentences: Iterable[str], stacklevel: int) -> None:
    for sentence in sentences:
        warnings.warn(sentence, ModelWarning, stacklevel=stacklevel + 1)


@dataclass(frozen=True)
class Preprocessing:
    """How the files under `data` become a model's inputs, as with the command's options of these names.

    A picture gives the real values (pixel - mean) * scale, each one number or one for each channel.
    `normalize` names a preset in their place. With none of the three, the model's metadata or a
    preprocessor_config.json beside it must say. `values` says what the numbers for a quantized input are; by
    default floats are real, the input's own type is stored, and other whole numbers are an error.
    """

    mean: float | Sequence[float] = ()
    scale: float | Sequence[float] = ()
    bgr: bool = False
    values: Literal["real", "stored"] | None = None
    normalize: Literal["imagenet", "clip", "inception", "caffe", "unit", "pixels"] | None = None


def native_reading(preprocessing: Preprocessing | None) -> _core.Reading:
    given = preprocessing or Preprocessing()
    mean, scale = (np.ravel(np.asarray(each, float)).tolist() for each in (given.mean, given.scale))
    return _core.reading(mean, scale, given.bgr, given.values or "", given.normalize or "")


@dataclass(frozen=True)
class Settings:
    """How a model is to be run. The fields are named like the arguments of `load`."""

    threads: int = 0
    backend: str = "cpu"
    isa: str | None = None
    shapes: Shapes | None = None
    min_partition_macs: int | None = None
    no_fallback: bool = False
    options: BackendOptions | None = None
    map_file: bool = False
    signature: str | None = None
    kv_cache: bool | Mapping[str, str] = False
    kv_capacity: int = 4096
    last_logits: bool = False
    int8_activations: bool = False

    def native(self) -> _core.Options:
        native = _core.Options()
        native.threads = operator.index(self.threads)
        native.backend = self.backend
        native.isa = self.isa or ""
        native.no_fallback = bool(self.no_fallback)
        native.last_logits = bool(self.last_logits)
        native.int8_activations = bool(self.int8_activations)
        native.set_signature(encoded(self.signature or ""))
        for name, shape in (self.shapes or {}).items():
            native.add_shape(encoded(name), list(sizes_of(shape)))
        for key, value in (self.options or {}).items():
            native.add_setting(encoded(f"{key}={_word(value)}"))
        if self.map_file:
            native.map_file()
        if self.min_partition_macs is not None:
            native.set_min_partition_macs(self.min_partition_macs)
        if self.kv_cache:
            named = self.kv_cache if isinstance(self.kv_cache, Mapping) else {}
            pairs = [(encoded(past), encoded(present)) for past, present in named.items()]
            native.set_cache(operator.index(self.kv_capacity), pairs)
        return native


def encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def decoded(text: bytes) -> str:
    return text.decode(errors="surrogateescape")


def _word(value: object) -> object:
    return ("on" if value else "off") if isinstance(value, bool) else value
