# consoomer_add_test(<target> SOURCES <file>... [LINK <name>...] [LABELS <label>...] [TIMEOUT <seconds>]
#                    [SPLIT <tag>...] [PROGRAMS <target>...])
#
# A Catch2 program with the core, fmt and tests/support, and its CTest tests. tests/README.md lists the labels.
#   SPLIT     Each tag becomes a CTest test of its own, and the remaining cases one more, so they can run side by side.
#   PROGRAMS  Programs that the tests run. They are built first, and testing::program("<file name>") finds them.
function(consoomer_add_test target)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "TIMEOUT" "SOURCES;LINK;LABELS;SPLIT;PROGRAMS")
    consoomer_add_program(${target} SOURCES ${arg_SOURCES} LINK ${arg_LINK} consoomer::consoomer test_support fmt Catch2)
    target_precompile_headers(${target} REUSE_FROM test_precompiled_header)
    if(arg_PROGRAMS)
        add_dependencies(${target} ${arg_PROGRAMS})
    endif()

    if(CONSOOMER_WITH_MYSQL AND "mysql" IN_LIST arg_LABELS)
        target_compile_definitions(${target} PRIVATE CONSOOMER_WITH_MYSQL)
    endif()
    consoomer_label_target(${target} ${arg_LABELS})

    set(tests ${target})
    set(others "")
    foreach(tag IN LISTS arg_SPLIT)
        add_test(NAME ${target}.${tag} COMMAND ${target} "[${tag}]${others}")
        list(APPEND tests ${target}.${tag})
        string(APPEND others "~[${tag}]")
    endforeach()
    if(others)
        add_test(NAME ${target} COMMAND ${target} "${others}~[.]")
    else()
        add_test(NAME ${target} COMMAND ${target})
    endif()
    if(NOT arg_TIMEOUT)
        set(arg_TIMEOUT 600)
    endif()
    set_tests_properties(${tests} PROPERTIES LABELS "${arg_LABELS}" TIMEOUT ${arg_TIMEOUT})
endfunction()

# The target tests_labelled_<label> builds just the programs that the tests with that label need.
function(consoomer_label_target target)
    foreach(label IN LISTS ARGN)
        if(NOT TARGET tests_labelled_${label})
            add_custom_target(tests_labelled_${label})
        endif()
        add_dependencies(tests_labelled_${label} ${target})
    endforeach()
endfunction()
