#pragma once

// Where Linux has a quicker or safer call than POSIX, we use it. Defining CONSOOMER_PORTABLE_POSIX selects the code
// that macOS runs instead, so that it can be tested on Linux.
#if defined(__linux__) && !defined(CONSOOMER_PORTABLE_POSIX)
#define CONSOOMER_LINUX_CALLS
#endif
