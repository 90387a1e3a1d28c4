file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
consoomer_add_library(messenger
    SOURCES ${sources}
    PUBLIC consoomer::consoomer nlohmann_json
    PRIVATE fmt spdlog yaml-cpp)
