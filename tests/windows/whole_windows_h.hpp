#pragma once

// windows.h as a program gets it that defines nothing first. MinGW's C++ library would define NOMINMAX for it.
#undef NOMINMAX
#undef WIN32_LEAN_AND_MEAN

#include <winsock2.h> // Asio refuses the older winsock.h, which windows.h would bring

#include <windows.h>

#include <objbase.h>

// Microsoft's SDK has these three. MinGW's keeps them from C++.
#ifndef min
#define min(a, b) (((a) < (b)) ? (a) : (b))
#define max(a, b) (((a) > (b)) ? (a) : (b))
#endif
#ifndef small
#define small char
#endif

#if !defined(ERROR) || !defined(DELETE) || !defined(interface) || !defined(near) || !defined(GetMessage)
#error "windows.h has not defined the macros that this test is about"
#endif
