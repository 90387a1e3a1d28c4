# find_package(consoomer [COMPONENTS messenger sql prometheus monitoring]) gives consoomer::consoomer and those parts.

set(consoomer_FIND_REQUIRED_consoomer TRUE)
foreach(_consoomer_component consoomer ${consoomer_FIND_COMPONENTS})
    set(_consoomer_problem "this installation of consoomer has no component named ${_consoomer_component}")
    include("${CMAKE_CURRENT_LIST_DIR}/${_consoomer_component}-component.cmake" OPTIONAL)
    if(NOT consoomer_${_consoomer_component}_FOUND AND consoomer_FIND_REQUIRED_${_consoomer_component})
        set(consoomer_FOUND FALSE)
        set(consoomer_NOT_FOUND_MESSAGE "${_consoomer_problem}")
        break()
    endif()
endforeach()
unset(_consoomer_problem)
