# A program that uses each part that the package has. The checks of the other kinds of package build it too.
cmake_minimum_required(VERSION 3.24)
project(use_each_part LANGUAGES CXX)

set(parts messenger sql prometheus monitoring)
find_package(consoomer 0.1 CONFIG REQUIRED OPTIONAL_COMPONENTS ${parts})

add_executable(use_each_part main.cpp)
target_compile_features(use_each_part PRIVATE cxx_std_20)
target_link_libraries(use_each_part PRIVATE consoomer::consoomer)
foreach(part IN LISTS parts)
    if(TARGET consoomer::${part})
        string(TOUPPER ${part} name)
        target_compile_definitions(use_each_part PRIVATE WITH_${name})
        target_link_libraries(use_each_part PRIVATE consoomer::${part})
    endif()
endforeach()
