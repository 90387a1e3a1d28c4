file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp ../platform/cli/*.cpp)
consoomer_add_program(consoomer_cli
    SOURCES ${sources}
    LINK consoomer::sql consoomer::prometheus consoomer_common prometheus-cpp-pull CLI11 fmt nlohmann_json spdlog
    OUTPUT_NAME consoomer
    INSTALL)
set_source_files_properties(commands/command_line.cpp PROPERTIES
    COMPILE_DEFINITIONS CONSOOMER_VERSION="${CONSOOMER_VERSION}")
