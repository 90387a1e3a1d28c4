"""The Conan 2 recipe. It packages the checkout that it is in: conan create packaging/conan"""

import os
import re
from typing import Any

from conan import ConanFile
from conan.tools.build import check_min_cppstd
from conan.tools.cmake import CMake, CMakeDeps, CMakeToolchain, cmake_layout
from conan.tools.files import copy, load, rmdir, save

required_conan_version = ">=2.2"

# Each optional part, and the parts that it turns on. A part comes before those that it needs.
PARTS: dict[str, list[str]] = {
    "cli": ["sql", "monitoring"],
    "monitoring": ["prometheus"],
    "prometheus": ["messenger"],
    "mysql": ["sql"],
    "postgresql": ["sql"],
    "sql": ["messenger"],
    "messenger": [],
    "s3": [],
}

FLAGS = "share/consoomer/flags"


def parts_of(options: Any) -> set[str]:
    """The parts that were asked for, and those that they need."""
    parts = {part for part in PARTS if options.get_safe(f"with_{part}")}
    for part, needed in PARTS.items():
        if part in parts:
            parts.update(needed)
    return parts


class Consoomer(ConanFile):
    name = "consoomer"
    description = "A RabbitMQ client that does not lose messages"
    license = "MIT"
    topics = ("rabbitmq", "amqp", "messaging", "worker")
    package_type = "library"
    settings = "os", "arch", "compiler", "build_type"
    options = {"shared": [True, False], **{f"with_{part}": [True, False] for part in PARTS}}
    default_options = {option: False for option in options}

    def set_version(self) -> None:
        text = load(self, os.path.join(self.recipe_folder, "..", "..", "CMakeLists.txt"))
        self.version = re.findall(r"set\(CONSOOMER_VERSION (\S+)\)", text)[0]

    def export_sources(self) -> None:
        root = os.path.join(self.recipe_folder, "..", "..")
        for folder in ("cmake", "include", "monitoring", "src"):
            copy(self, "*", os.path.join(root, folder), os.path.join(self.export_sources_folder, folder))
        for file in ("CMakeLists.txt", "LICENSE"):
            copy(self, file, root, self.export_sources_folder, excludes="*/*")

    def config_options(self) -> None:
        if self.settings.os == "Windows":
            del self.options.shared
            self.package_type = "static-library"

    def layout(self) -> None:
        cmake_layout(self)

    def requirements(self) -> None:
        parts = parts_of(self.options)
        # spdlog pins its fmt, and prometheus-cpp its CivetWeb. Each comes first, so that our range takes that version.
        self.requires("spdlog/[>=1.10 <2]")
        self.requires("fmt/[>=9 <13]")
        self.requires("rabbitmq-c/[>=0.11 <1]")
        self.requires("openssl/[>=3 <4]")
        # It is compiled under other names, so the user's Asio may be another version.
        self.requires("asio/[>=1.22 <2]", visible=False)
        if "messenger" in parts:
            self.requires("nlohmann_json/[>=3.11 <4]", transitive_headers=True)
            self.requires("yaml-cpp/[>=0.7 <1]")
        if "sql" in parts:
            self.requires("sqlite3/[>=3.35 <4]")
        if "postgresql" in parts:
            self.requires("libpq/[>=14 <19]")
        if "mysql" in parts:
            self.requires("mariadb-connector-c/[>=3.3 <4]")
        if "prometheus" in parts:
            self.requires("prometheus-cpp/[>=1.0 <2]", transitive_headers=True, transitive_libs=True)
        if "monitoring" in parts:
            self.requires("civetweb/[>=1.15 <2]")
        if parts & {"s3", "cli"}:
            self.requires("libcurl/[>=7.87 <9]")
        if "cli" in parts:
            self.requires("cli11/[>=2.1 <3]", visible=False)

    def build_requirements(self) -> None:
        self.tool_requires("cmake/[>=3.24]")

    def validate(self) -> None:
        check_min_cppstd(self, 20)

    def package_id(self) -> None:
        for part in parts_of(self.info.options):
            setattr(self.info.options, f"with_{part}", True)

    def generate(self) -> None:
        parts = parts_of(self.options)
        toolchain = CMakeToolchain(self)
        variables = toolchain.cache_variables
        for part in PARTS:
            variables["CONSOOMER_BUILD_CLI" if part == "cli" else f"CONSOOMER_WITH_{part.upper()}"] = part in parts
        if "cli" in parts:
            variables["CONSOOMER_WITH_MANAGEMENT"] = True
        for option in ("BUILD_EXAMPLES", "BUILD_TESTS", "WARNINGS_AS_ERRORS"):
            variables[f"CONSOOMER_{option}"] = False
        variables["CONSOOMER_FETCH"] = "never"
        toolchain.generate()

        dependencies = CMakeDeps(self)
        dependencies.set_property("mariadb-connector-c", "cmake_file_name", "libmariadb")
        dependencies.set_property("mariadb-connector-c", "cmake_target_name", "libmariadb::libmariadb")
        # Conan would otherwise refuse libcurl 8 where we ask for 7.62 or later.
        dependencies.set_property("libcurl", "cmake_config_version_compat", "AnyNewerVersion")
        dependencies.generate()

    def build(self) -> None:
        cmake = CMake(self)
        cmake.configure()
        cmake.build()

    def package(self) -> None:
        CMake(self).install()
        copy(self, "LICENSE", self.source_folder, os.path.join(self.package_folder, "licenses"), excludes="*/*")
        # CMake has worked out which flags and system libraries this platform needs.
        core = load(self, os.path.join(self.package_folder, "lib", "pkgconfig", "consoomer.pc"))
        save(self, os.path.join(self.package_folder, FLAGS), " ".join(re.findall(r"^(?:Cflags|Libs): (.*)", core, re.M)))
        # Conan's generators write these for the user.
        for folder in ("lib/cmake", "lib/pkgconfig", "share/doc"):
            rmdir(self, os.path.join(self.package_folder, folder))

    def package_info(self) -> None:
        parts = parts_of(self.options)
        # Conan's own name for the whole package would be that of the core.
        self.cpp_info.set_property("cmake_target_name", "consoomer::all")
        self.cpp_info.set_property("pkg_config_name", "consoomer-all")

        core = self.cpp_info.components["core"]
        core.set_property("cmake_target_name", "consoomer::consoomer")
        core.set_property("pkg_config_name", "consoomer")
        core.libs = ["consoomer"]
        core.requires = ["spdlog::spdlog", "fmt::fmt", "rabbitmq-c::rabbitmq-c", "openssl::openssl"]
        if "s3" in parts:
            core.requires.append("libcurl::libcurl")
        flags = load(self, os.path.join(self.package_folder, FLAGS)).replace("-pthread", "-lpthread").split()
        core.cxxflags = [flag for flag in flags if flag.startswith("-f")]
        core.defines = [flag[2:] for flag in flags if flag.startswith("-D")]
        core.system_libs = [flag[2:] for flag in flags if flag.startswith("-l") and flag != "-lconsoomer"]

        libraries = {
            "messenger": ["core", "nlohmann_json::nlohmann_json", "yaml-cpp::yaml-cpp"],
            "sql": ["messenger", "sqlite3::sqlite3"],
            "prometheus": ["messenger", "prometheus-cpp::prometheus-cpp-core"],
            "monitoring": ["prometheus", "civetweb::civetweb"],
        }
        if "postgresql" in parts:
            libraries["sql"].append("libpq::libpq")
        if "mysql" in parts:
            libraries["sql"].append("mariadb-connector-c::mariadb-connector-c")
        for part, requires in libraries.items():
            if part in parts:
                self.cpp_info.components[part].libs = [f"consoomer_{part}"]
                self.cpp_info.components[part].requires = requires

        if "cli" in parts:
            self.cpp_info.components["cli"].requires = ["sql", "monitoring", "libcurl::libcurl"]
            self.runenv_info.prepend_path("PATH", os.path.join(self.package_folder, "bin"))
