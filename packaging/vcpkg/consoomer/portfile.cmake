# An overlay port, which builds the checkout that it is in.
get_filename_component(SOURCE_PATH "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
if(NOT EXISTS "${SOURCE_PATH}/include/consoomer/consoomer.hpp")
    message(FATAL_ERROR "This port builds the checkout around it, so it cannot be copied elsewhere. "
        "Name the folder packaging/vcpkg of a consoomer checkout as the overlay.")
endif()

if(VCPKG_TARGET_IS_WINDOWS)
    vcpkg_check_linkage(ONLY_STATIC_LIBRARY)
endif()

vcpkg_check_features(OUT_FEATURE_OPTIONS FEATURE_OPTIONS
    FEATURES
        cli CONSOOMER_BUILD_CLI
        cli CONSOOMER_WITH_MANAGEMENT
        messenger CONSOOMER_WITH_MESSENGER
        monitoring CONSOOMER_WITH_MONITORING
        mysql CONSOOMER_WITH_MYSQL
        postgresql CONSOOMER_WITH_POSTGRESQL
        prometheus CONSOOMER_WITH_PROMETHEUS
        s3 CONSOOMER_WITH_S3
        sql CONSOOMER_WITH_SQL)

vcpkg_cmake_configure(
    SOURCE_PATH "${SOURCE_PATH}"
    OPTIONS
        ${FEATURE_OPTIONS}
        -DCONSOOMER_BUILD_EXAMPLES=OFF
        -DCONSOOMER_BUILD_TESTS=OFF
        -DCONSOOMER_FETCH=never
        -DCONSOOMER_WARNINGS_AS_ERRORS=OFF
    OPTIONS_DEBUG
        -DCONSOOMER_BUILD_CLI=OFF
    MAYBE_UNUSED_VARIABLES
        CONSOOMER_WITH_MANAGEMENT)
vcpkg_cmake_install()
vcpkg_cmake_config_fixup(CONFIG_PATH lib/cmake/consoomer)
vcpkg_copy_pdbs()
if("cli" IN_LIST FEATURES)
    vcpkg_copy_tools(TOOL_NAMES consoomer AUTO_CLEAN)
endif()

# They require prometheus-cpp-core.pc, which vcpkg's prometheus-cpp leaves out.
foreach(folder IN ITEMS lib debug/lib)
    file(REMOVE
        "${CURRENT_PACKAGES_DIR}/${folder}/pkgconfig/consoomer-monitoring.pc"
        "${CURRENT_PACKAGES_DIR}/${folder}/pkgconfig/consoomer-prometheus.pc")
endforeach()
vcpkg_fixup_pkgconfig()

file(REMOVE_RECURSE
    "${CURRENT_PACKAGES_DIR}/debug/include" "${CURRENT_PACKAGES_DIR}/debug/share" "${CURRENT_PACKAGES_DIR}/share/doc")
file(INSTALL "${CMAKE_CURRENT_LIST_DIR}/usage" DESTINATION "${CURRENT_PACKAGES_DIR}/share/${PORT}")
vcpkg_install_copyright(FILE_LIST "${SOURCE_PATH}/LICENSE")
