foreach(name IN ITEMS consumer delays_and_priorities demo publisher rpc several_queues stream tls)
    consoomer_add_program(example_${name} SOURCES ${name}.cpp LINK consoomer::consoomer)
endforeach()

if(CONSOOMER_WITH_MESSENGER)
    consoomer_add_program(example_json_worker SOURCES json_worker.cpp LINK consoomer::messenger)
endif()
