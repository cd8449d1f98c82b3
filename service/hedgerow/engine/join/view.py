"""One operation as Python reads and writes it. A field of a NumPy record would take six times as long."""

import ctypes

import numpy as np

from hedgerow.engine.join.operations import OPERATION

Key = (ctypes.c_int64 * 2).from_buffer_copy
"""The field ``key``, from its bytes."""


class Operation(ctypes.Structure):
    __slots__ = ()
    _fields_ = np.ctypeslib.as_ctypes_type(OPERATION)._fields_
