if(CONSOOMER_BUILD_EXAMPLES)
    get_property(examples DIRECTORY ${PROJECT_SOURCE_DIR}/examples PROPERTY BUILDSYSTEM_TARGETS)
    consoomer_add_test(example_tests SOURCES examples_test.cpp PROGRAMS ${examples} LABELS broker)
    if(TARGET example_http_service)
        target_sources(example_tests PRIVATE http_service_test.cpp)
    endif()
    if(TARGET example_json_worker)
        target_sources(example_tests PRIVATE json_worker_test.cpp)
    endif()
    if(TARGET example_orders)
        get_property(examples DIRECTORY ${PROJECT_SOURCE_DIR}/examples/outbox PROPERTY BUILDSYSTEM_TARGETS)
        add_dependencies(example_tests example_orders ${examples})
        target_sources(example_tests PRIVATE outbox_examples_test.cpp)
        target_compile_definitions(example_tests PRIVATE
            $<$<TARGET_EXISTS:example_outbox_libpqxx>:WITH_LIBPQXX_EXAMPLE>
            $<$<TARGET_EXISTS:example_outbox_mariadb>:WITH_MARIADB_EXAMPLE>)
    endif()
endif()

if(CONSOOMER_INSTALL)
    get_property(libraries GLOBAL PROPERTY CONSOOMER_LIBRARIES)
    consoomer_add_test(packaging_tests SOURCES packaging_test.cpp PROGRAMS ${libraries}
        LABELS packaging SPLIT vendored TIMEOUT 1200)
    list(TRANSFORM libraries REPLACE "^consoomer_" "" OUTPUT_VARIABLE components)
    list(JOIN components "," components)
    set_source_files_properties(packaging_test.cpp PROPERTIES COMPILE_DEFINITIONS
        "CMAKE=\"${CMAKE_COMMAND}\";CXX=\"${CMAKE_CXX_COMPILER}\";COMPONENTS=\"${components}\"")
    target_compile_definitions(packaging_tests PRIVATE CORE_LIBRARY="$<TARGET_FILE_NAME:consoomer>"
        CONSOOMER_VERSION="${CONSOOMER_VERSION}" LIBDIR="${CMAKE_INSTALL_LIBDIR}")
    if(CONSOOMER_BUILD_CLI)
        add_dependencies(packaging_tests consoomer_cli)
    endif()
    if("DEB" IN_LIST CONSOOMER_PACKAGE_KINDS)
        target_compile_definitions(packaging_tests PRIVATE CPACK="${CMAKE_CPACK_COMMAND}")
    endif()
endif()

add_test(NAME document_links COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/check_links.py)
add_test(NAME api_reference COMMAND ${PROJECT_SOURCE_DIR}/scripts/api-reference ${CMAKE_CURRENT_BINARY_DIR}/api-reference)
set_tests_properties(document_links api_reference PROPERTIES LABELS packaging TIMEOUT 120)

if(CONSOOMER_INSTALL AND CONSOOMER_BUILD_CLI)
    add_test(NAME tutorial
        COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/tutorial_test.py ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR})
    set_tests_properties(tutorial PROPERTIES LABELS packaging TIMEOUT 1200 ENVIRONMENT CXX=${CMAKE_CXX_COMPILER})
endif()

# The documents use every part.
if(TARGET consoomer::sql AND TARGET consoomer::monitoring)
    include(documents.cmake)
endif()
