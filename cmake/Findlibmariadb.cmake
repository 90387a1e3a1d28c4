# Finds MariaDB Connector/C, which most systems ship without a CMake package, as libmariadb::libmariadb.

# vcpkg has one. Its static library has another name, and needs other libraries.
find_package(unofficial-libmariadb CONFIG QUIET)
if(unofficial-libmariadb_FOUND)
    if(NOT TARGET libmariadb::libmariadb)
        add_library(libmariadb::libmariadb INTERFACE IMPORTED)
        set_target_properties(libmariadb::libmariadb PROPERTIES INTERFACE_LINK_LIBRARIES unofficial::libmariadb)
    endif()
    set(libmariadb_FOUND TRUE)
    return()
endif()

find_path(libmariadb_INCLUDE_DIR mariadb_version.h PATH_SUFFIXES mariadb mysql)
find_library(libmariadb_LIBRARY NAMES mariadb libmariadb PATH_SUFFIXES mariadb)
mark_as_advanced(libmariadb_INCLUDE_DIR libmariadb_LIBRARY)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(libmariadb
    REQUIRED_VARS libmariadb_LIBRARY libmariadb_INCLUDE_DIR
    REASON_FAILURE_MESSAGE "CONSOOMER_WITH_MYSQL needs MariaDB Connector/C, which is libmariadb-dev on Debian")

if(libmariadb_FOUND AND NOT TARGET libmariadb::libmariadb)
    add_library(libmariadb::libmariadb UNKNOWN IMPORTED)
    set_target_properties(libmariadb::libmariadb PROPERTIES
        IMPORTED_LOCATION "${libmariadb_LIBRARY}" INTERFACE_INCLUDE_DIRECTORIES "${libmariadb_INCLUDE_DIR}")
endif()
