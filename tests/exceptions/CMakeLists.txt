# A program of its own, since it replaces operator new.
consoomer_add_test(exception_tests SOURCES failing_allocation.cpp threads_test.cpp
    LINK consoomer::sql LABELS broker postgres)
