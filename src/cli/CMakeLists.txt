consoomer_add_program(consoomer_cli
    SOURCES
        check.cpp child_process.cpp command_line.cpp console.cpp consume.cpp doctor.cpp failed.cpp failed_resend.cpp
        failed_views.cpp json.cpp line_reader.cpp logger.cpp main.cpp purge.cpp reader_pipe.cpp risks.cpp send.cpp
        setup.cpp stats.cpp table.cpp target.cpp text.cpp values.cpp work.cpp
    LINK consoomer::sql consoomer::prometheus consoomer_common prometheus-cpp-pull CLI11 fmt nlohmann_json OpenSSL spdlog
    OUTPUT_NAME consoomer
    INSTALL)
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_DEFINITIONS CONSOOMER_VERSION="${CONSOOMER_VERSION}")
