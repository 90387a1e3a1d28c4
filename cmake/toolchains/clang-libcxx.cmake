# Builds for this machine with Clang 19 and libc++. Every C++ dependency must be built with it too.
set(CMAKE_C_COMPILER clang-19)
set(CMAKE_CXX_COMPILER clang++-19)
set(CMAKE_CXX_FLAGS_INIT -stdlib=libc++)
