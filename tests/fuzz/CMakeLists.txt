option(CONSOOMER_FUZZ "Build the fuzz targets with libFuzzer, ASan and UBSan; needs Clang" OFF)

# Without CONSOOMER_FUZZ, a target is an ordinary test that replays its corpus. With it, the target compiles the few
# SOURCES that it needs by itself, so that they alone are instrumented.
function(consoomer_add_fuzz_target name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
    set(target fuzz_${name})
    if(CONSOOMER_FUZZ)
        list(TRANSFORM arg_SOURCES PREPEND ${PROJECT_SOURCE_DIR}/)
        file(GLOB common CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/common/*.cpp
            ${PROJECT_SOURCE_DIR}/src/platform/${CONSOOMER_PLATFORM}/*.cpp)
        consoomer_add_program(${target} SOURCES ${name}.cpp ${arg_SOURCES} ${common}
            LINK ${arg_LINK} fmt OpenSSL spdlog Threads)
        set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
        target_compile_options(${target} PRIVATE -O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS ${sanitizers}
            -fsanitize-coverage-ignorelist=${CMAKE_CURRENT_SOURCE_DIR}/untraced.txt)
        target_link_options(${target} PRIVATE ${sanitizers})
    else()
        consoomer_add_program(${target} SOURCES ${name}.cpp replay.cpp LINK consoomer_internals test_support ${arg_LINK})
        add_test(NAME ${target} COMMAND ${target} ${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name})
        set_tests_properties(${target} PROPERTIES LABELS unit TIMEOUT 120)
        consoomer_label_target(${target} unit)
    endif()
    target_include_directories(${target} PRIVATE
        ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
endfunction()

consoomer_add_fuzz_target(dsn
    SOURCES src/amqp/config/dsn.cpp src/amqp/field.cpp
            tests/support/recording_log.cpp
    LINK fmt)
consoomer_add_fuzz_target(frames
    SOURCES src/amqp/protocol/frame_reader.cpp src/amqp/protocol/body_file.cpp src/amqp/protocol/field_codec.cpp src/amqp/field.cpp
    LINK fmt rabbitmq-c)

if(CONSOOMER_WITH_MESSENGER)
    # An ordinary build has compiled their sources already.
    if(CONSOOMER_FUZZ)
        set(yaml_links yaml-cpp)
        set(stamps_links nlohmann_json)
    else()
        set(yaml_links consoomer_messenger_internals)
        set(stamps_links consoomer_messenger_internals)
    endif()
    if(CMAKE_SYSTEM_NAME STREQUAL "Linux") # it keeps its input in a memfd
        consoomer_add_fuzz_target(yaml
            SOURCES src/messenger/config/config_yaml.cpp src/messenger/config/placeholders.cpp
                    src/messenger/config/yaml_tree.cpp src/amqp/field.cpp
            LINK ${yaml_links})
    endif()
    file(GLOB formats CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src/messenger/formats/*.cpp)
    consoomer_add_fuzz_target(stamps SOURCES ${formats} src/amqp/field.cpp LINK ${stamps_links})
    consoomer_add_fuzz_target(php SOURCES ${formats} src/amqp/field.cpp LINK ${stamps_links})
endif()
