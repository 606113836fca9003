"""Stands in for an FPGA's offline compiler: builds a source for the first OpenCL device.

usage: python3 offline.py SOURCE BINARY
"""

import ctypes
import sys
from ctypes import byref, c_char_p, c_size_t, c_uint64, c_void_p
from pathlib import Path

DEVICE_TYPE_ALL, PROGRAM_BINARY_SIZES, PROGRAM_BINARIES = 0xFFFFFFFF, 0x1165, 0x1166

cl = ctypes.CDLL("libOpenCL.so.1")
cl.clCreateContext.restype = cl.clCreateProgramWithSource.restype = c_void_p
platform, device, size, word = c_void_p(), c_void_p(), c_size_t(), c_size_t(8)
assert cl.clGetPlatformIDs(1, byref(platform), None) == 0
assert cl.clGetDeviceIDs(platform, c_uint64(DEVICE_TYPE_ALL), 1, byref(device), None) == 0
context = c_void_p(cl.clCreateContext(None, 1, byref(device), None, None, None))
source = c_char_p(Path(sys.argv[1]).read_bytes())
program = c_void_p(cl.clCreateProgramWithSource(context, 1, byref(source), None, None))
assert cl.clBuildProgram(program, 1, byref(device), b"", None, None) == 0
assert cl.clGetProgramInfo(program, PROGRAM_BINARY_SIZES, word, byref(size), None) == 0
binary = ctypes.create_string_buffer(size.value)
start = ctypes.cast(binary, c_void_p)
assert cl.clGetProgramInfo(program, PROGRAM_BINARIES, word, byref(start), None) == 0
Path(sys.argv[2]).write_bytes(binary.raw)
