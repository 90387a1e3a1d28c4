# The scripts are installed where each shell looks, and compiled in for `consoomer completion`.
set(shells bash zsh fish)
set(files consoomer.bash _consoomer consoomer.fish)
set(places bash-completion/completions/consoomer zsh/site-functions/_consoomer fish/vendor_completions.d/consoomer.fish)

set(entries "")
foreach(shell file place IN ZIP_LISTS shells files places)
    file(READ ${file} script)
    string(APPEND entries "    {\"${shell}\", R\"script(${script})script\"},\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
    if(CONSOOMER_INSTALL)
        cmake_path(GET place PARENT_PATH folder)
        cmake_path(GET place FILENAME name)
        install(FILES ${file} DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/${folder} RENAME ${name}
            COMPONENT consoomer_runtime)
    endif()
endforeach()

file(CONFIGURE OUTPUT completion_scripts.hpp @ONLY CONTENT [[
#pragma once

#include <array>
#include <string_view>
#include <utility>

namespace consoomer::cli {

inline constexpr std::array<std::pair<std::string_view, std::string_view>, 3> completion_scripts{{
@entries@}};

} // namespace consoomer::cli
]])
target_include_directories(consoomer_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
