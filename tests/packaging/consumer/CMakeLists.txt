# A project that uses consoomer: through FetchContent if REPOSITORY is given, and else as an installed package.
cmake_minimum_required(VERSION 3.24)
project(consumer LANGUAGES CXX)

if(REPOSITORY)
    include(FetchContent)
    FetchContent_Declare(consoomer GIT_REPOSITORY ${REPOSITORY} GIT_TAG main)
    FetchContent_MakeAvailable(consoomer)
else()
    string(REPLACE "," ";" components "${COMPONENTS}")
    find_package(consoomer 0.1 REQUIRED COMPONENTS ${components})
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE consoomer::consoomer)

# Linking all of each component shows that the package brings everything that it needs.
if(components)
    list(TRANSFORM components PREPEND consoomer::)
    target_link_libraries(consumer PRIVATE ${components})
    set_target_properties(consumer PROPERTIES LINK_LIBRARY_OVERRIDE "WHOLE_ARCHIVE;${components}")
endif()
