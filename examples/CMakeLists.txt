foreach(name IN ITEMS consumer delays_and_priorities demo publisher rpc several_queues stream tls)
    consoomer_add_program(example_${name} SOURCES ${name}.cpp LINK consoomer::consoomer)
endforeach()
# It waits with poll() on a descriptor of its own, which Windows lacks.
if(NOT WIN32)
    consoomer_add_program(example_poll_loop SOURCES poll_loop.cpp LINK consoomer::consoomer)
endif()

if(CONSOOMER_WITH_MESSENGER)
    consoomer_add_program(example_json_worker SOURCES json_worker.cpp LINK consoomer::messenger)
endif()

# Nothing else needs Boost, so a build without it only lacks this example and the test of consoomer/boost_asio.hpp.
find_package(Boost 1.77 CONFIG QUIET)
if(Boost_FOUND)
    consoomer_add_program(example_http_service SOURCES http_service.cpp LINK consoomer::consoomer Boost::headers)
else()
    message(STATUS "consoomer: no example_http_service, which needs Boost 1.77")
endif()
