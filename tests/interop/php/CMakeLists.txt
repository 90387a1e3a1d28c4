if(TARGET consoomer_cli)
    consoomer_add_test(php_tests
        SOURCES application_test.cpp values_test.cpp
        LINK consoomer::sql
        LABELS broker postgres mysql
        PROGRAMS consoomer_cli
        SPLIT retry)
endif()
