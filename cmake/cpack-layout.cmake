# CPack runs this on a package's files before it packs them.

# Folders would otherwise follow the umask of the person who makes the package.
file(GLOB_RECURSE paths LIST_DIRECTORIES true ${CPACK_TEMPORARY_DIRECTORY}/*)
foreach(path IN LISTS paths)
    if(IS_DIRECTORY ${path})
        file(CHMOD ${path}
            PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
    endif()
endforeach()

# Debian looks for these in other places.
if(CPACK_GENERATOR STREQUAL "DEB")
    set(share ${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX}/${CPACK_CONSOOMER_DATAROOTDIR})
    file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
    file(RENAME ${share}/doc/consoomer/LICENSE ${share}/doc/consoomer/copyright)
endif()
