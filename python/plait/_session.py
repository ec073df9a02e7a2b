"""ONNX Runtime's InferenceSession, so that a script can switch with `import plait as ort`."""

import concurrent.futures
import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plait import _futures, _onnx_file
from plait._compile import compile
from plait._errors import CancelledError, InputTypeError, InvalidArgumentError, UnsupportedError
from plait._function import Function
from plait._module import Context
from plait._ort_value import IOBinding, OrtValue, type_text
from plait._session_options import (
    CPU_PROVIDER,
    Providers,
    RunOptions,
    SessionOptions,
    choose_provider,
    device_spec,
    refuse,
)
from plait._types import TensorInfo

_TERMINATED = "the run was cancelled, since its options have terminate set"


@dataclass(frozen=True)
class NodeArg:
    """An input or an output of a session. `type` reads as in "tensor(float)"."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    """What InferenceSession.get_modelmeta gives."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """An ONNX model, from its path or bytes, compiled for the first provider that is present.

    Its methods are those of ONNX Runtime's. `disabled_optimizers` and `enable_fallback` have no
    effect.
    """

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        disabled_optimizers: Any = None,
        enable_fallback: bool = True,
    ) -> None:
        if not isinstance(sess_options, SessionOptions | None):
            kind = type(sess_options).__name__
            raise TypeError(f"sess_options must be a plait.SessionOptions, not {kind}")
        self._options = sess_options or SessionOptions()
        if self._options.optimized_model_filepath:
            refuse("optimized_model_filepath", "it caches what it compiles")
        self._source = (
            bytes(path_or_bytes)
            if isinstance(path_or_bytes, bytes | bytearray | memoryview)
            else Path(path_or_bytes).absolute()
        )
        try:
            with _onnx_file.open_model(self._source) as model:
                self._declared = _onnx_file.declared_shapes(model)
                self._initialized = _onnx_file.overridable_initializers(model)
                self._metadata = ModelMetadata(**_onnx_file.metadata(model))
        except ValueError as error:
            compile(self._source)  # It says better what is wrong with the file.
            raise InvalidArgumentError("a session takes only an ONNX model") from error
        self.set_providers(providers, provider_options)

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        provider, options = choose_provider(providers, provider_options)
        spec = device_spec(provider, options, self._options)
        # ONNX Runtime passes over the names that the model does not have.
        symbols = {extent for shape in self._declared.values() for extent in shape}
        fixed = {name: n for name, n in self._options._dimensions.items() if name in symbols}
        module = compile(self._source, device=re.split("[:,]", spec)[0], dim=fixed)
        self._context = Context(module, device=spec, trace=self._options.enable_profiling)
        self._function = self._context.main
        self._on_device = self._function.options(keep_on_device=True)
        self._positions = {info.name: i for i, info in enumerate(self._function.signature.outputs)}
        self._providers = {provider: {key: str(value) for key, value in options.items()}}
        self._providers.setdefault(CPU_PROVIDER, {})

    def __reduce__(self) -> tuple[Any, ...]:
        """The copy finds the module in the cache."""
        return type(self), (self._source, self._options, [*self._providers.items()])

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: dict(options) for name, options in self._providers.items()}

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_inputs(self) -> list[NodeArg]:
        return [*map(self._describe, self._function.signature.inputs)]

    def get_outputs(self) -> list[NodeArg]:
        return [*map(self._describe, self._function.signature.outputs)]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """There are none: initializers are compiled in."""
        return []

    def disable_fallback(self) -> None:
        """A session never changes its provider by itself."""

    enable_fallback = disable_fallback

    def end_profiling(self) -> str:
        """Writes a trace of the runs so far, and gives its path, or "" if profiling is off."""
        if not self._options.enable_profiling:
            return ""
        path = f"{self._options.profile_file_prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}.json"
        self._context.write_trace(path)
        return path

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The named outputs, or with None all of them."""
        if run_options is not None or type(input_feed) is not dict or type(output_names) is str:
            return self._run(self._function, output_names, input_feed, run_options)
        try:
            results = self._function._run(input_feed)
        except InputTypeError:
            self._unwrapped(input_feed)  # It may know better what is wrong.
            raise
        return [results[self._position(name)] for name in output_names] if output_names else results

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread calls callback(results, user_data, error), where the error may be ""."""

        def report(run: concurrent.futures.Future[list[Any]]) -> None:
            error = _TERMINATED if run.cancelled() else run.exception()
            if error is None:
                callback(run.result(), user_data, "")
            else:
                callback([], user_data, str(error))

        self._submit(self._function, output_names, input_feed, run_options).add_done_callback(
            report
        )

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        results = self._run(self._function, output_names, input_dict_ort_values, run_options)
        return [*map(OrtValue, results)]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if not iobinding._outputs:
            raise InvalidArgumentError("no output is bound")
        names = list(iobinding._outputs)
        iobinding._receive(self._run(self._on_device, names, iobinding._inputs, run_options))

    def _describe(self, info: TensorInfo) -> NodeArg:
        """Where the model names a dynamic extent, that name stands, as it does in ONNX Runtime."""
        declared = self._declared.get(info.name, [])
        if len(declared) != len(info.shape):
            declared = [None] * len(info.shape)
        symbols = {extent for shape in self._declared.values() for extent in shape}
        shape = [
            found if isinstance(found, int) or (named is None and found in symbols) else named
            for found, named in zip(info.shape, declared, strict=True)
        ]
        return NodeArg(info.name, type_text(info.dtype), shape)

    def _position(self, name: str) -> int:
        if name not in self._positions:
            known = ", ".join(self._positions)
            raise InvalidArgumentError(f"there is no output {name!r}; there are: {known}")
        return self._positions[name]

    def _selector(self, names: Sequence[str] | None) -> Callable[[list[Any]], list[Any]]:
        if isinstance(names, str):
            raise TypeError(f"output_names must be a list, such as [{names!r}], or None")
        positions = [*map(self._position, names or [])]
        return lambda results: [results[i] for i in positions] if positions else results

    def _submit(
        self,
        function: Function,
        names: Sequence[str] | None,
        feed: Mapping[str, Any],
        options: RunOptions | None,
    ) -> concurrent.futures.Future[list[Any]]:
        call = function._prepare((), self._unwrapped(feed))
        if options is not None and options.terminate:
            never_started = concurrent.futures.Future[list[Any]]()
            never_started.cancel()
            return never_started
        run = _futures.submit(call, self._selector(names))
        if options is not None:
            options._govern(run)
        return run

    def _run(
        self,
        function: Function,
        names: Sequence[str] | None,
        feed: Mapping[str, Any],
        options: RunOptions | None,
    ) -> list[Any]:
        if options is None:
            return self._selector(names)(function._run(self._unwrapped(feed)))
        run = self._submit(function, names, feed, options)
        try:
            return run.result()
        except concurrent.futures.CancelledError:
            raise CancelledError(_TERMINATED) from None
        finally:
            run.cancel()  # For Ctrl-C. It does nothing to one that has ended.

    def _unwrapped(self, feed: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(feed, Mapping):
            raise InputTypeError(f"the feed must be a dict by name, not {type(feed).__name__}")
        if names := sorted(self._initialized.intersection(feed)):
            raise UnsupportedError(
                f"the feed overrides the initializer {names[0]!r}, whose value is compiled in; "
                "leave it out, or remove it from the model's graph.initializer to make it an input"
            )
        return {name: it._value if isinstance(it, OrtValue) else it for name, it in feed.items()}
