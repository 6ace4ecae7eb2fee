# What conversions and pipelines take. It exists only for type checkers.
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray
from typing_extensions import TypeVar

from serrate._core import _D, Segments, _Array, _Either, _Number
from serrate._devices import Device
from serrate._pipeline import Pipeline

Target = TypeVar("Target", bound=Device, default=Any)

class _ArrayLike(Protocol):
    def __array__(self) -> object: ...

class _Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]

OnHost: TypeAlias = NDArray[Any] | np.generic | Sequence[Any] | float
# Another library's array, on any device. A Tensor fits neither, so it cannot opt out this way.
Foreign: TypeAlias = _ArrayLike | Hashable

# What a pipeline places on its own device.
Numbers: TypeAlias = NDArray[Any] | list[Any]
# What has no device that matters.
Setting: TypeAlias = _Number | str | Segments | None
# An array has no hash, so one on another device fits none of these.
Argument: TypeAlias = _Array[_D] | Hashable | Sequence[Any] | Mapping[Any, Any] | _Dataclass

class TuplePipeline(Pipeline):
    """A pipeline with `outputs=`."""

    def __call__(  # type: ignore[override]
        self, *args: Argument[_D] | Numbers, **kwargs: Argument[_D] | Numbers
    ) -> tuple[_Either[_D], ...]: ...
