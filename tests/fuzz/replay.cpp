// Takes libFuzzer's place in an ordinary build: runs the target on each file of a folder.

#include "fuzz_target.hpp"

#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <vector>

int main(int argc, char** argv) try {
    expect(argc == 2 && !std::filesystem::is_empty(argv[1]), "the one argument is a folder of inputs");
    for (const auto& entry : std::filesystem::directory_iterator{argv[1]}) {
        std::cerr << entry.path().filename().string() << '\n';
        std::ifstream file{entry.path(), std::ios::binary};
        expect(file.is_open(), "the input can be read");
        const std::vector<std::uint8_t> input{std::istreambuf_iterator<char>{file}, {}};
        LLVMFuzzerTestOneInput(input.data(), input.size());
    }
    return 0;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
