file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(NOT CONSOOMER_WITH_S3)
    list(FILTER sources EXCLUDE REGEX "s3_test.cpp$")
endif()
consoomer_add_test(claim_check_tests SOURCES ${sources} LINK consoomer::sql LABELS broker threads)

# These cases are hidden from the test above: one kind needs MinIO, and the other measures memory.
if(CONSOOMER_WITH_S3)
    add_test(NAME claim_check_tests.s3 COMMAND claim_check_tests "[s3]~[large]")
    set_tests_properties(claim_check_tests.s3 PROPERTIES LABELS s3 TIMEOUT 600)
endif()
add_test(NAME claim_check_tests.large COMMAND claim_check_tests "[large]")
set_tests_properties(claim_check_tests.large PROPERTIES LABELS "million;s3" TIMEOUT 600)
