"""What a test needs to build and start programs of its own against a sanitized build."""

from ctypes.util import find_library

from benchmarks.tools import build_setting

# Goes before a program that keeps memory to its end, as Open MPI and the manual's examples do.
WITHOUT_LEAK_CHECK = ["env", "LSAN_OPTIONS=detect_leaks=0"]


def link_flags():
    """A program must have the sanitizer of a library that it links."""
    sanitizer = build_setting("PLAIT_SANITIZER")
    if not sanitizer:
        return []
    flags = [f"-fsanitize={sanitizer}", "-fsanitize-link-c++-runtime"]
    flags.append("-fno-sanitize=function")  # my_stream.h calls CUDA without its exact types.
    if lavapipe := find_library("vulkan_lvp"):  # As other_libraries.cc explains.
        flags.append(f"-l:{lavapipe}")
    return flags
