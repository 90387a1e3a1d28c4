add_subdirectory(amqp)
