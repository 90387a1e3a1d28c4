# A test that compiles each ```cpp block of the documents as a file of its own.

function(extract_code_blocks document)
    file(READ ${PROJECT_SOURCE_DIR}/${document} rest)
    string(MAKE_C_IDENTIFIER ${document} stem)
    set(line 1)
    while(TRUE)
        string(FIND "${rest}" "```cpp\n" start)
        if(start EQUAL -1)
            break()
        endif()
        math(EXPR start "${start} + 7")
        string(SUBSTRING "${rest}" 0 ${start} skipped)
        string(SUBSTRING "${rest}" ${start} -1 rest)
        string(REGEX REPLACE "[^\n]" "" newlines "${skipped}")
        string(LENGTH "${newlines}" count)
        math(EXPR line "${line} + ${count}")

        string(FIND "${rest}" "```" end)
        string(SUBSTRING "${rest}" 0 ${end} code)
        set(block ${CMAKE_CURRENT_BINARY_DIR}/documents/${stem}_${line}.cpp)
        file(CONFIGURE OUTPUT ${block} CONTENT "#line @line@ \"@document@\"\n@code@" @ONLY)
        target_sources(document_code PRIVATE ${block})
    endwhile()
endfunction()

add_library(document_code OBJECT EXCLUDE_FROM_ALL)
consoomer_link(document_code PRIVATE
    consoomer::sql consoomer::monitoring prometheus-cpp-pull fmt libpq program-asio spdlog
    test_opentelemetry_sdk test_support Catch2)
target_compile_options(document_code PRIVATE -O0 -g0 -Werror=unused-result)
# None of our own headers, so that a block that forgets to include one fails.
target_precompile_headers(document_code PRIVATE
    <chrono> <functional> <memory> <mutex> <optional> <stop_token> <string> <variant> <vector> <nlohmann/json.hpp>)

file(GLOB documents CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
    ${PROJECT_SOURCE_DIR}/*.md ${PROJECT_SOURCE_DIR}/docs/*.md ${PROJECT_SOURCE_DIR}/tests/*.md)
foreach(document IN LISTS documents)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${document})
    extract_code_blocks(${document})
endforeach()

add_test(NAME document_code COMMAND ${CMAKE_COMMAND} --build ${CMAKE_BINARY_DIR} --target document_code --parallel 1)
set_tests_properties(document_code PROPERTIES LABELS packaging TIMEOUT 1200)
