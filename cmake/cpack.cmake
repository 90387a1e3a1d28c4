# Packages of the consoomer program, which the target `package` makes. They hold no headers or static libraries.

set(CPACK_INSTALL_CMAKE_PROJECTS "${PROJECT_BINARY_DIR};consoomer;consoomer_runtime;/")
set(CPACK_MONOLITHIC_INSTALL ON)
set(CPACK_PACKAGE_NAME consoomer)
set(CPACK_PACKAGE_VERSION ${CONSOOMER_VERSION})
set(CPACK_PACKAGE_FILE_NAME consoomer-${CONSOOMER_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_VENDOR "The consoomer authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Command-line client and worker for RabbitMQ")
set(CPACK_PACKAGE_DESCRIPTION "The consoomer program sends, reads and moves messages, checks a broker's
queues, runs a command for each message, and retries failed messages.")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/cpack-layout.cmake)
set(CPACK_CONSOOMER_DATAROOTDIR ${CMAKE_INSTALL_DATAROOTDIR})
set(CPACK_SOURCE_GENERATOR TGZ)
set(CPACK_SOURCE_PACKAGE_FILE_NAME consoomer-${CONSOOMER_VERSION})
set(CPACK_SOURCE_IGNORE_FILES "^${PROJECT_SOURCE_DIR}/(\\.git|build)/" "^${PROJECT_BINARY_DIR}/")

set(CPACK_DEBIAN_PACKAGE_MAINTAINER "${CPACK_PACKAGE_VENDOR}" CACHE STRING "Who answers for the .deb: Name <address>")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# We need its SQL syntax, which the symbols that we use do not show.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libsqlite3-0 (>= 3.35)")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, tzdata")

if(NOT CPACK_GENERATOR)
    if(WIN32)
        set(CPACK_GENERATOR ZIP)
    elseif(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND EXISTS /etc/debian_version)
        set(CPACK_GENERATOR TGZ DEB)
    else()
        set(CPACK_GENERATOR TGZ)
    endif()
endif()
# CPack leaves its variable set for the source package.
set(CONSOOMER_PACKAGE_KINDS ${CPACK_GENERATOR})

include(CPack)
