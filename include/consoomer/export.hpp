#pragma once

/// Marks what a shared library exports. All else is hidden. On Windows the libraries are always static.
#ifdef _WIN32
#define CONSOOMER_API
#else
#define CONSOOMER_API __attribute__((visibility("default")))
#endif
