"""Fast tensors for batches of variable-length sequences."""

from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi

from serrate import steps as steps
from serrate._autograd.transforms import grad as grad
from serrate._autograd.transforms import stop_gradient as stop_gradient
from serrate._autograd.transforms import value_and_grad as value_and_grad
from serrate._autograd.transforms import vjp as vjp
from serrate._backend.backend import Backend as Backend
from serrate._backend.backend import register_plugin as register_plugin
from serrate._backend.binary import Binary as Binary
from serrate._backend.binary import BinaryKernel as BinaryKernel
from serrate._backend.events import Event as Event
from serrate._backend.events import OperationConfig as OperationConfig
from serrate._backend.frameworks import FrameworkInfo as FrameworkInfo
from serrate._backend.frameworks import Hardware as Hardware
from serrate._backend.frameworks import frameworks as frameworks
from serrate._backend.shared_tensor import SharedTensor as SharedTensor
from serrate._convert import asarray as asarray
from serrate._convert import from_dlpack as from_dlpack
from serrate._convert import ragged as ragged
from serrate._core import *  # noqa: F403
from serrate._core import _VERSION
from serrate._devices import Cpu as Cpu
from serrate._devices import Cuda as Cuda
from serrate._devices import Device as Device
from serrate._devices import OpenCL as OpenCL
from serrate._devices import Stats as Stats
from serrate._devices import best_device as best_device
from serrate._devices import cpu as cpu
from serrate._devices import cuda as cuda
from serrate._devices import device as device
from serrate._devices import devices as devices
from serrate._devices import opencl as opencl
from serrate._devices import stats as stats
from serrate._devices import stream as stream
from serrate._dtypes import can_cast as can_cast
from serrate._dtypes import conj as conj
from serrate._dtypes import finfo as finfo
from serrate._dtypes import iinfo as iinfo
from serrate._dtypes import imag as imag
from serrate._dtypes import isdtype as isdtype
from serrate._dtypes import real as real
from serrate._dtypes import result_type as result_type
from serrate._errors import AxisError as AxisError
from serrate._errors import DeviceMismatchError as DeviceMismatchError
from serrate._errors import DeviceUnavailableError as DeviceUnavailableError
from serrate._errors import TraceError as TraceError
from serrate._fuse import CacheInfo as CacheInfo
from serrate._fuse import Fused as Fused
from serrate._fuse import fuse as fuse
from serrate._grouping import Grouping as Grouping
from serrate._grouping import group_by as group_by
from serrate._inspection import __array_namespace_info__ as __array_namespace_info__
from serrate._inspection import broadcast_shapes as broadcast_shapes
from serrate._modules.graph import Graph as Graph
from serrate._modules.graph import Node as Node
from serrate._modules.graph import producer as producer
from serrate._modules.graph import trace as trace
from serrate._modules.module import Module as Module
from serrate._modules.notation import Spec as Spec
from serrate._pipeline import Pipeline as Pipeline
from serrate._pipeline import pipeline as pipeline
from serrate._tree_map import tree_map as tree_map
from serrate._unique import unique_all as unique_all
from serrate._unique import unique_counts as unique_counts
from serrate._unique import unique_inverse as unique_inverse

__array_api_version__ = "2025.12"
__version__ = _VERSION
newaxis = None
