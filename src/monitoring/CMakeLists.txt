consoomer_add_library(monitoring SOURCES server.cpp PUBLIC consoomer::prometheus PRIVATE civetweb)
