"""The arguments that several functions share, and the warnings that they give."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from requant import _core

Shapes = Mapping[str, Sequence[int]]
BackendOptions = Mapping[str, object]


class ModelWarning(UserWarning):
    """Something that a model's user should know, such as which nodes an accelerator left on the CPU."""

    __module__ = "requant"


def warn_of(sentences: Iterable[str], stacklevel: int) -> None:
    for sentence in sentences:
        warnings.warn(sentence, ModelWarning, stacklevel=stacklevel + 1)


@dataclass(frozen=True)
class Preprocessing:
    """How the files under `data` become a model's inputs, as with the command's options of these names.

    A picture gives the real values (pixel - mean) * scale, each one number or one for each channel.
    `values` says what the numbers for a quantized input are; by default floats are real and integers stored.
    """

    __module__ = "requant"

    mean: float | Sequence[float] = ()
    scale: float | Sequence[float] = ()
    bgr: bool = False
    values: Literal["real", "stored"] | None = None


def native_reading(preprocessing: Preprocessing | None) -> _core.Reading:
    given = preprocessing or Preprocessing()
    mean, scale = (
        [each] if isinstance(each, int | float) else list(each) for each in (given.mean, given.scale)
    )
    return _core.reading(mean, scale, given.bgr, given.values or "")


@dataclass(frozen=True)
class Settings:
    """How a model is to be run, as plain data that can be pickled."""

    threads: int = 0
    backend: str = "cpu"
    isa: str | None = None
    shapes: Shapes | None = None
    min_partition_macs: int | None = None
    no_fallback: bool = False
    options: BackendOptions | None = None

    def native(self) -> _core.Options:
        shapes = [(_encoded(name), list(shape)) for name, shape in (self.shapes or {}).items()]
        options = [_encoded(f"{key}={_word(value)}") for key, value in (self.options or {}).items()]
        return _core.options(
            self.threads,
            self.backend,
            self.isa or "",
            shapes,
            self.min_partition_macs,
            self.no_fallback,
            options,
        )


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _word(value: object) -> object:
    return ("on" if value else "off") if isinstance(value, bool) else value
