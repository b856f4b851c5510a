"""`InferenceSession`, over `requant.load`."""

import os
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from requant._core import Error, Options
from requant._model import Model, TensorInfo, load_with
from requant._options import Settings, decoded
from requant.onnxruntime._binding import IOBinding, OrtValue
from requant.onnxruntime._environment import PROVIDER
from requant.onnxruntime._options import RunOptions, SessionOptions, refuse
from requant.onnxruntime._types import type_text
from requant.onnxruntime.capi import onnxruntime_pybind11_state as errors

Providers = Sequence[str | tuple[str, Mapping[Any, Any]]]


@dataclass(frozen=True)
class NodeArg:
    """An input or output. A dimension is a number, a name or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class _Settings(Settings):
    """ONNX Runtime lets inputs differ on a dimension that they share by name."""

    def native(self) -> Options:
        native = super().native()
        native.doubt_dimension_names()
        return native


def _node_args(ports: Sequence[TensorInfo]) -> list[NodeArg]:
    return [NodeArg(port.name, type_text(port.dtype), list(port.shape or ())) for port in ports]


def _load(source: str | bytes, options: SessionOptions) -> Model:
    if options.optimized_model_filepath:
        refuse("optimized_model_filepath", "it loads the original model, so leave that empty")
    if options.enable_profiling:
        refuse("enable_profiling", "use 'requant bench --profile'")
    if isinstance(source, str) and not Path(source).exists():
        raise errors.NoSuchFile(f"there is no file {source!r}")
    settings = _Settings(threads=max(options.intra_op_num_threads, 0))
    try:
        model = load_with(source, settings)
        # ONNX Runtime ignores an override that names no dimension, and `load` refuses it.
        named = {dim for port in model.inputs for dim in port.shape or ()}
        fixed = {name: size for name, size in options._dimensions.items() if name in named}
        return load_with(source, replace(settings, shapes=fixed)) if fixed else model
    except Error as error:
        is_foreign = any(words in str(error) for words in ("expected an ONNX", "truncated"))
        raise (errors.InvalidProtobuf if is_foreign else errors.InvalidGraph)(str(error)) from None


def _warn_of_other_providers(providers: Providers | None) -> None:
    for provider in [providers] if isinstance(providers, str) else providers or ():
        name = provider if isinstance(provider, str) else provider[0]
        if name != PROVIDER:
            warnings.warn(f"the provider {name!r} is not available, so requant runs on the CPU", stacklevel=3)


def _as_input(port: TensorInfo, value: Any) -> NDArray[Any]:
    """A list takes the input's type, and an array must have it."""
    if isinstance(value, list):
        return np.asarray(value, port.dtype)
    if not isinstance(value, np.ndarray | OrtValue):
        raise RuntimeError(f"input {port.name!r}: expected an array, found {type(value).__name__}")
    array = np.asarray(value)
    if array.dtype.newbyteorder("=") != port.dtype:
        raise errors.InvalidArgument(
            f"input {port.name!r}: expected {type_text(port.dtype)}, found {type_text(array.dtype)}"
        )
    return array


def _fits(port: TensorInfo, array: NDArray[Any]) -> bool:
    return port.shape is None or (
        len(port.shape) == array.ndim
        and all(
            dim == size for dim, size in zip(port.shape, array.shape, strict=True) if isinstance(dim, int)
        )
    )


class InferenceSession:
    """A loaded ONNX model. Any number of threads may run one at once.

    A model with an operator that requant does not read raises `InvalidGraph`, which lists them all.
    """

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        **kwargs: object,
    ) -> None:
        source = path_or_bytes if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        _warn_of_other_providers(providers)
        # Applications read these three, though they are private in ONNX Runtime too.
        self._model_path = source if isinstance(source, str) else None
        self._model_bytes = source if isinstance(source, bytes) else None
        self._sess_options = sess_options or SessionOptions()
        # The other names are mangled, so that they cannot clash with those of a subclass.
        self.__model = _load(source, self._sess_options)
        self.__inputs = self.__model.inputs
        self.__places = {port.name: index for index, port in enumerate(self.__model.outputs)}

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[NDArray[Any]]:
        """Return the named outputs, or all of them if no name is given."""
        if run_options is not None and run_options.terminate:
            raise errors.Fail("the run was stopped by RunOptions.terminate")
        return self._run(output_names, input_feed)

    def _run(self, output_names: Sequence[str] | None, feed: Mapping[str, Any]) -> list[NDArray[Any]]:
        arrays: list[Any] = []
        for port in self.__inputs:
            if (value := feed.get(port.name)) is None:
                missing = [each.name for each in self.__inputs if feed.get(each.name) is None]
                raise ValueError(f"the inputs {missing} are missing from the feed, which has {list(feed)}")
            is_ready = type(value) is np.ndarray and value.dtype == port.dtype
            arrays.append(value if is_ready else _as_input(port, value))
        if len(feed) != len(arrays):
            names = [port.name for port in self.__inputs]
            raise errors.InvalidArgument(f"expected the inputs {names}, found {list(feed)}")
        try:
            places = [self.__places[name] for name in output_names] if output_names else None
        except KeyError as name:
            raise errors.InvalidArgument(
                f"expected one of the outputs {[*self.__places]}, found {name}"
            ) from None
        try:
            outputs = self.__model.run(arrays)
        except Error as error:
            kind = errors.Fail if all(map(_fits, self.__inputs, arrays)) else errors.InvalidArgument
            raise kind(str(error)) from None
        return outputs if places is None else [outputs[place] for place in places]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(
            map(OrtValue, InferenceSession.run(self, output_names, input_dict_ort_values, run_options))
        )

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[NDArray[Any]], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Run on a new thread, which then calls `callback(outputs, user_data, error_message)`."""
        feed = dict(input_feed)

        def work() -> None:
            try:
                outputs, message = InferenceSession.run(self, output_names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        threading.Thread(target=work).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if run_options is not None and run_options.terminate:
            raise RuntimeError("the run was stopped by RunOptions.terminate")
        try:
            iobinding._run_on(self)
        except (Error, ValueError) as error:
            raise RuntimeError(str(error)) from None

    def get_inputs(self) -> list[NodeArg]:
        return _node_args(self.__inputs)

    def get_outputs(self) -> list[NodeArg]:
        return _node_args(self.__model.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """None, since requant takes every initializer for a constant."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        about = self.__model.metadata
        return ModelMetadata(
            about.producer,
            about.graph_name,
            about.domain,
            about.description,
            about.graph_description,
            2**63 - 1 if about.version is None else about.version,
            {key: decoded(value) for key, value in about.entries.items()},
        )

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {PROVIDER: {}}

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Mapping[Any, Any]] | None = None
    ) -> None:
        _warn_of_other_providers(providers)

    def disable_fallback(self) -> None:
        """There is no other provider to fall back to."""

    def enable_fallback(self) -> None:
        """There is no other provider to fall back to."""

    def end_profiling(self) -> str:
        """The name of the profile's file, which is empty since there is none."""
        return ""
