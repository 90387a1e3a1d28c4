consoomer_add_program(example_orders SOURCES main.cpp LINK consoomer::sql SQLite3 Threads)
