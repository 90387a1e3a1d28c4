# Every public header, with windows.h before it and after it. Those for OpenTelemetry and Boost.Asio need libraries that
# a build may not have, so macros_test.cpp reads their text instead.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/include/*.hpp)
list(FILTER headers EXCLUDE REGEX "/(opentelemetry|boost_asio)\\.hpp$")
set(libraries consoomer::sql program-asio)
if(CONSOOMER_WITH_PROMETHEUS)
    list(APPEND libraries consoomer::prometheus)
else()
    list(FILTER headers EXCLUDE REGEX "/(prometheus|monitoring)\\.hpp$")
endif()
# Some headers in detail/ are parts of another, which includes them.
list(FILTER headers EXCLUDE REGEX "/detail/async/asio_[a-z]+\\.hpp$")

set(public_includes "")
set(other_includes "")
foreach(header IN LISTS headers)
    string(APPEND public_includes "#include <${header}>\n")
    file(STRINGS ${PROJECT_SOURCE_DIR}/include/${header} lines REGEX "^#include <[a-z_]+>")
    list(APPEND other_includes ${lines})
endforeach()
list(REMOVE_DUPLICATES other_includes)
list(JOIN other_includes "\n" other_includes)
file(CONFIGURE OUTPUT public_headers.hpp CONTENT "${public_includes}")
file(CONFIGURE OUTPUT standard_headers.hpp CONTENT "${other_includes}\n")

consoomer_add_program(windows_round_trip SOURCES round_trip.cpp windows_h_last.cpp LINK ${libraries})
target_include_directories(windows_round_trip PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
set_target_properties(windows_round_trip PROPERTIES UNITY_BUILD OFF)

consoomer_add_test(windows_tests SOURCES macros_test.cpp paths_test.cpp platform_test.cpp
    LINK consoomer::sql LABELS unit)

set(sources trust_store_test.cpp)
if(CONSOOMER_BUILD_CLI)
    list(APPEND sources command_test.cpp)
    set(programs consoomer_cli)
endif()
consoomer_add_test(windows_broker_tests SOURCES ${sources} LABELS broker PROGRAMS ${programs})
