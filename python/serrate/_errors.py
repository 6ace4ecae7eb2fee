"""The exceptions that are serrate's own. The rest are Python's."""


class AxisError(ValueError, IndexError):
    """An axis is out of range."""

    __module__ = "serrate"


class DeviceMismatchError(ValueError):
    """An op was given operands on two devices."""

    __module__ = "serrate"


class DeviceUnavailableError(RuntimeError):
    """A device is missing or cannot be opened."""

    __module__ = "serrate"


class TraceError(TypeError):
    """A fused function asked for something that is not known while it is traced."""

    __module__ = "serrate"
