add_subdirectory(amqp)
if(CONSOOMER_WITH_MESSENGER)
    add_subdirectory(messenger)
endif()
