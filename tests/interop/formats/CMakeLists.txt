consoomer_add_test(formats_tests
    SOURCES bus_test.cpp cloud_events_test.cpp pika_test.cpp plain_test.cpp
    LINK consoomer::sql
    LABELS broker postgres threads)

# Only this test needs protobuf, and scripts/test installs it.
find_package(Protobuf QUIET)
if(NOT TARGET protobuf::libprotobuf OR NOT Protobuf_PROTOC_EXECUTABLE)
    message(STATUS "No protobuf was found, so the test of ProtobufCodec is not built")
    return()
endif()

# Generated now, since clang-tidy reads the header without a build. It is neither linted nor held to our warnings.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS payment.proto)
set(generated ${CMAKE_CURRENT_BINARY_DIR})
if(${CMAKE_CURRENT_SOURCE_DIR}/payment.proto IS_NEWER_THAN ${generated}/payment.pb.h)
    execute_process(COMMAND ${Protobuf_PROTOC_EXECUTABLE} --cpp_out=${generated} --python_out=${generated} payment.proto
        WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} COMMAND_ERROR_IS_FATAL ANY)
endif()
add_library(payment_proto STATIC ${generated}/payment.pb.cc)
set_target_properties(payment_proto PROPERTIES EXPORT_COMPILE_COMMANDS OFF CXX_SCAN_FOR_MODULES OFF)
target_compile_features(payment_proto PRIVATE cxx_std_20)
target_include_directories(payment_proto SYSTEM PUBLIC ${generated})
target_link_libraries(payment_proto PUBLIC protobuf::libprotobuf)
target_sources(formats_tests PRIVATE protobuf_test.cpp)
target_link_libraries(formats_tests PRIVATE payment_proto)
