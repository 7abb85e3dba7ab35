// The C interface that build.py calls: pointers, int64_t and double in; 0, OUT_OF_MEMORY or a CUDA error out.
#pragma once

#include <cstdint>

#ifdef _WIN32
#define API extern "C" __declspec(dllexport) int
#else
#define API extern "C" int
#endif

constexpr int OUT_OF_MEMORY = -1;
