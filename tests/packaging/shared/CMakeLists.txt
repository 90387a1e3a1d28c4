# A project that uses the installed shared libraries. scripts/shared-libraries builds and runs it.
cmake_minimum_required(VERSION 3.24)
project(shared_user LANGUAGES CXX)

find_package(consoomer 0.1 REQUIRED COMPONENTS sql prometheus)
add_executable(shared_user main.cpp)
target_link_libraries(shared_user PRIVATE consoomer::sql consoomer::prometheus)
set_target_properties(shared_user PROPERTIES CXX_VISIBILITY_PRESET hidden)
