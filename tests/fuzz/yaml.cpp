// An input is a messenger.yaml.

#include "fuzz_target.hpp"

#include <consoomer/messenger/config.hpp>

#include <sys/mman.h>
#include <unistd.h>

namespace {

using namespace consoomer;

constexpr std::string_view variable_secret = "zq9xj7kw";

std::optional<std::string> variable_named(const std::string& name) {
    if (name.ends_with("DSN") || name.ends_with("URL")) {
        return "amqp://user:" + std::string{variable_secret} + "@broker/%2f/%kernel.project_dir%";
    }
    return name.ends_with("COUNT") ? std::optional<std::string>{"3"} : std::nullopt;
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const std::string input{data, data + size};
    // The processor `file` would read whatever path the fuzzer makes up.
    if (input.find("file:") != std::string::npos || input.find(variable_secret.substr(0, 3)) != std::string::npos) {
        return 0;
    }
    static const int descriptor = memfd_create("messenger.yaml", 0);
    expect(ftruncate(descriptor, 0) == 0 && pwrite(descriptor, input.data(), size, 0) == static_cast<ssize_t>(size),
           "the input can be written");
    const std::string file = "/proc/self/fd/" + std::to_string(descriptor);
    try {
        for (const auto& transport : messenger::Config::from_yaml(file, variable_named).transports) {
            expect(!transport.dsn.empty() || !transport.source.unusable.empty(), "a transport has a DSN or a refusal");
            expect(transport.retry_strategy.multiplier >= 1 && transport.retry_strategy.delay.count() >= 0,
                   "a retry strategy is in range");
        }
    } catch (const InvalidArgument& error) {
        const std::string_view text = error.what();
        expect(text.starts_with(file), "a refusal names the file", text);
        expect(text.find(variable_secret) == std::string_view::npos, "no variable's value shows", text);
    }
    return 0;
}
