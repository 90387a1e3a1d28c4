"""Stands for a ConanCenter package, with its CMake names, and links Debian's copy of the library.

Export it once for each name: conan export . --name fmt --version 9.1.0
"""

from conan import ConanFile

SPDLOG = ["SPDLOG_COMPILED_LIB", "SPDLOG_FMT_EXTERNAL", "SPDLOG_SHARED_LIB"]

# name: (name for find_package, {component: (target, library)}). None is Conan's default.
PACKAGES = {
    "asio": (None, {}),
    "civetweb": (None, {"_civetweb": ("civetweb::civetweb", "civetweb")}),
    "cli11": ("CLI11", {None: ("CLI11::CLI11", None)}),
    "fmt": (None, {"_fmt": ("fmt::fmt", "fmt")}),
    "libcurl": ("CURL", {"curl": ("CURL::libcurl", "curl")}),
    "libpq": ("PostgreSQL", {"pq": ("PostgreSQL::PostgreSQL", "pq")}),
    "mariadb-connector-c": (None, {None: (None, "mariadb")}),
    "nlohmann_json": (None, {}),
    "openssl": ("OpenSSL", {"ssl": ("OpenSSL::SSL", "ssl"), "crypto": ("OpenSSL::Crypto", "crypto")}),
    "prometheus-cpp": (None, {"prometheus-cpp-core": ("prometheus-cpp::core", "prometheus-cpp-core")}),
    "rabbitmq-c": (None, {"rabbitmq": ("rabbitmq::rabbitmq-static", "rabbitmq")}),
    "spdlog": (None, {"libspdlog": ("spdlog::spdlog", "spdlog")}),
    "sqlite3": ("SQLite3", {"sqlite": ("SQLite::SQLite3", "sqlite3")}),
    "yaml-cpp": (None, {None: ("yaml-cpp::yaml-cpp", "yaml-cpp")}),
}
INCLUDE_FOLDERS = {"libpq": ["/usr/include/postgresql"], "mariadb-connector-c": ["/usr/include/mariadb"]}


class DebianLibrary(ConanFile):
    def configure(self):
        self.package_type = "header-library" if self.name in ("asio", "cli11", "nlohmann_json") else "static-library"

    def package_info(self):
        file_name, components = PACKAGES[self.name]
        self.cpp_info.set_property("cmake_file_name", file_name)
        self.cpp_info.includedirs = []
        for name, (target, library) in components.items():
            component = self.cpp_info.components[name] if name else self.cpp_info
            component.set_property("cmake_target_name", target)
            component.includedirs = INCLUDE_FOLDERS.get(self.name, [])
            component.system_libs = [library] if library else []
            component.defines = SPDLOG if self.name == "spdlog" else []
