"""Reading a pickle of plain containers and NumPy numbers without running anything that it names."""

import io
import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import TadkitError
from ..files import MAX_TEXT_BYTES


def read_plain_pickle(path: Path) -> Any:
    """The file's content. An array may come as a stand-in, which `np.asarray` converts."""
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise ValueError(f"it is over the limit of {MAX_TEXT_BYTES / 2**20:g} MiB")
        with path.open("rb") as file:
            return _Unpickler(file, encoding="latin1").load()  # latin1 keeps the bytes of Python 2's arrays
    except OSError as error:
        raise TadkitError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    except Exception as error:  # a damaged pickle can raise almost anything
        raise TadkitError(
            f"{path}: this is not a pickle of plain lists and arrays ({error}). Save it as JSON, named *.json."
        ) from None


def load_plain_pickle(content: bytes) -> Any:
    """Like `read_plain_pickle`, for a pickle inside another file. The caller explains any error."""
    return _Unpickler(io.BytesIO(content), encoding="latin1").load()


# NumPy's own constructors would let a file build object arrays from raw pointers, so these stand in for them.
class _Dtype:
    def __init__(self, code: str, *_: Any) -> None:
        if not isinstance(code, str) or np.dtype(code).kind not in "fiuU":
            raise pickle.UnpicklingError("it holds an array of objects")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    def __init__(self, *_: Any) -> None:
        self.values = np.zeros(0)

    def __setstate__(self, state: tuple) -> None:
        _, shape, dtype, fortran, data = state
        self.values = _from_buffer(data, dtype, shape, "F" if fortran else "C")

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.values, dtype)


def _from_buffer(data: Any, dtype: _Dtype, shape: tuple, order: Any) -> np.ndarray:
    raw = _encode(data) if isinstance(data, str) else data
    return np.frombuffer(raw, dtype.dtype).reshape(shape, order=order)


def _scalar(dtype: _Dtype, data: Any) -> Any:
    return _from_buffer(data, dtype, (), "C").item()


def _encode(text: str, *_: Any) -> bytes:
    return text.encode("latin1")


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            "numpy.dtype": _Dtype,
            "numpy.ndarray": _Array,
            "numpy._reconstruct": _Array,
            "numpy._frombuffer": _from_buffer,
            "numpy.scalar": _scalar,
            "_codecs.encode": _encode,
            "collections.OrderedDict": OrderedDict,
        }
        if (key := f"{module.partition('.')[0]}.{name}") not in allowed:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}")
        return allowed[key]
