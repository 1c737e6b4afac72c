"""An array library whose memory is that of the CUDA emulator."""

import contextlib
import ctypes
import sys
from types import SimpleNamespace

import numpy as np
from emulated import EMULATED

_cuda = ctypes.CDLL(str(EMULATED.parent / "tests/cuda/libcuda_emulator.so"))
_TO_DEVICE, _TO_HOST, _DLPACK_CUDA = 1, 2, 2


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
    )


def _tensor_in(capsule):
    find = ctypes.pythonapi.PyCapsule_GetPointer
    find.restype, find.argtypes = ctypes.POINTER(_DLTensor), (ctypes.py_object, ctypes.c_char_p)
    return find(capsule, b"dltensor").contents


def _copy(to, source, size, direction):
    assert _cuda.cudaMemcpy(*map(ctypes.c_size_t, (to, source, size)), direction) == 0


class DeviceArray:
    """Contiguous and floating."""

    def __init__(self, values, gpu=0):
        self._like, self._gpu = np.array(values, order="C"), gpu
        data = ctypes.c_void_p()
        assert _cuda.cudaMalloc(ctypes.byref(data), ctypes.c_size_t(values.nbytes)) == 0
        self._data = data.value
        _copy(self._data, self._like.ctypes.data, values.nbytes, _TO_DEVICE)

    @classmethod
    def from_dlpack(cls, source):
        capsule = source.__dlpack__(stream=7)
        tensor = _tensor_in(capsule)
        assert (tensor.device_type, tensor.device_id) == source.__dlpack_device__()
        values = np.empty(tensor.shape[: tensor.ndim], f"float{tensor.bits}")
        _copy(values.ctypes.data, tensor.data, values.nbytes, _TO_HOST)
        return cls(values, tensor.device_id)

    def to_host(self):
        values = np.empty_like(self._like)
        _copy(values.ctypes.data, self._data, values.nbytes, _TO_HOST)
        return values

    def __array_namespace__(self):
        return type(self)

    def __dlpack_device__(self):
        return (_DLPACK_CUDA, self._gpu)

    def __dlpack__(self, *, stream=None):
        self.stream_asked_for = stream
        capsule = self._like.__dlpack__()
        tensor = _tensor_in(capsule)
        tensor.data, tensor.device_type, tensor.device_id = self._data, _DLPACK_CUDA, self._gpu
        return capsule


def install_cupy(stream):
    """As much of CuPy as opsweep calls, on GPU 1."""

    class Array(DeviceArray):
        device = contextlib.nullcontext()

    sys.modules["cupy"] = SimpleNamespace(
        ndarray=Array,
        empty=lambda shape, dtype: Array(np.empty(shape, dtype), gpu=1),
        cuda=SimpleNamespace(get_current_stream=lambda: SimpleNamespace(ptr=stream)),
    )
    return sys.modules["cupy"]


def last_launch():
    """Its GPU and its stream."""
    return tuple((ctypes.c_int64 * 3).in_dll(_cuda, "opsweep_emulated_history")[:2])


def waits():
    return (ctypes.c_int64 * 3).in_dll(_cuda, "opsweep_emulated_history")[2]


def current_gpu():
    number = ctypes.c_int()
    _cuda.cudaGetDevice(ctypes.byref(number))
    return number.value
