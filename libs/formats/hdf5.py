"""Reading from an HDF5 file only what it holds itself, and only if that is of a bounded size."""

from typing import Any

import numpy as np

from ..errors import TadkitError

HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")
MAX_BYTES = 2**32  # of an array that is read whole


def member(group: Any, key: str, name: object) -> Any:
    """The group or array `key`, which is refused if it would lead to another file. `name` is for the message."""
    import h5py

    elsewhere = TadkitError(f"{name}: refers to data elsewhere. Store the array itself in this file.")
    link = group.get(key, getlink=True)
    if link is None:
        raise ValueError(f"it lacks '{key}'")
    if not isinstance(link, h5py.HardLink):
        raise elsewhere
    node = group[key]
    if isinstance(node, h5py.Dataset):
        if node.external or node.is_virtual:
            raise elsewhere
        if node.size and not node.id.get_storage_size():
            raise ValueError("its values were never written")
    return node


def read_member(group: Any, key: str, name: object) -> np.ndarray:
    node = member(group, key, name)
    if node.nbytes > MAX_BYTES:
        raise TadkitError(f"{name}: '{key}' is over the limit of {MAX_BYTES / 2**30:g} GiB. Split the video.")
    return node[()]


def as_text(value: Any) -> str:
    """A name, which h5py gives as bytes or as text, by how it was stored."""
    return value.decode() if isinstance(value, bytes) else str(value)
