consoomer_add_library(prometheus SOURCES collector.cpp PUBLIC consoomer::messenger prometheus-cpp)
