// Fills the hole in an image file, or in each of a stream of raw frames.
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <stdexcept>

#include "image_io.h"
#include "runner.h"

namespace fs = std::filesystem;

static const char USAGE[] =
    "usage: inpaint [--provider cpu|cuda|tensorrt] MODEL.onnx INPUT [MASK] OUTPUT\n"
    "  INPUT and OUTPUT are a PNG or JPEG file and a PNG file, or raw frames in the graph's pixel format:\n"
    "  .rgb or .nv12 files, or - for standard input and output. A fixed-mask graph takes no MASK.\n";

struct Arguments {
    std::string model_path, input_path, mask_path, output_path;
    Provider provider = Provider::cpu;
};

static bool is_raw(const fs::path& path) {
    return path == "-" || path.extension() == ".rgb" || path.extension() == ".nv12";
}

static void fill_image(Runner& runner, const Arguments& arguments) {
    const GraphInfo& info = runner.get_info();
    const Image image = read_rgb(arguments.input_path);
    const std::string size = format_size(image.width, image.height), graph_size = format_size(info.width, info.height);
    if (size != graph_size)
        throw std::runtime_error(arguments.input_path + " is " + size + ", but " + arguments.model_path + " takes " +
                                 graph_size + ": resize it, or run inpaintrt package with --frame " + size);
    runner.load_mask(arguments.mask_path);
    Image output = image;
    runner.fill_frame(image.pixels.data(), output.pixels.data());
    write_png(arguments.output_path, output);
}

static void fill_raw_frames(Runner& runner, const Arguments& arguments) {
    const GraphInfo& info = runner.get_info();
    runner.load_mask(arguments.mask_path);
    std::ifstream input_file;
    std::ofstream output_file;
    std::istream& input = arguments.input_path == "-" ? std::cin : input_file;
    std::ostream& output = arguments.output_path == "-" ? std::cout : output_file;
    if (&input == &input_file) input_file.open(arguments.input_path, std::ios::binary);
    if (!input) throw std::runtime_error("cannot read " + arguments.input_path + ": " + std::strerror(errno));

    std::vector<uint8_t> image(info.get_frame_byte_count()), filled(image.size());
    size_t frame_count = 0;
    for (; input.read(reinterpret_cast<char*>(image.data()), image.size()); ++frame_count) {
        runner.fill_frame(image.data(), filled.data());
        if (!frame_count && &output == &output_file) output_file.open(arguments.output_path, std::ios::binary);
        if (!output.write(reinterpret_cast<const char*>(filled.data()), filled.size()).flush())
            throw std::runtime_error("cannot write " + arguments.output_path + ": " + std::strerror(errno));
    }
    if (input.gcount() || !frame_count)
        throw std::runtime_error("the input ends after " + std::to_string(frame_count) + " frames and " +
                                 std::to_string(input.gcount()) + " bytes, but a " +
                                 format_size(info.width, info.height) + " frame has " + std::to_string(image.size()));
}

static void fill_input(const Arguments& arguments) {
    const fs::path input_path = arguments.input_path, output_path = arguments.output_path;
    if (is_raw(input_path) ? !is_raw(output_path) : output_path.extension() != ".png")
        throw std::runtime_error(arguments.output_path + (is_raw(input_path) ? " must be -, or end in .rgb or .nv12"
                                                                             : " must end in .png"));
    std::error_code missing;
    for (const fs::path path : {arguments.input_path == "-" ? "/dev/stdin" : arguments.input_path, arguments.mask_path})
        if (fs::equivalent(output_path, path, missing))
            throw std::runtime_error(arguments.output_path + " is an input: name another output");

    Runner runner(arguments.model_path, arguments.provider);
    const bool is_nv12 = runner.get_info().is_nv12;
    for (const fs::path& path : {input_path, output_path})
        if (path != "-" && (path.extension() == ".nv12") != is_nv12)
            throw std::runtime_error(arguments.model_path + " takes " + (is_nv12 ? "NV12" : "RGB") + " frames, so " +
                                     path.string() + (is_nv12 ? " must" : " must not") + " be a raw .nv12 file");
    (is_raw(input_path) ? fill_raw_frames : fill_image)(runner, arguments);
}

int main(int argc, char** argv) {
    const std::map<std::string, Provider> providers{
        {"cpu", Provider::cpu}, {"cuda", Provider::cuda}, {"tensorrt", Provider::tensorrt}};
    std::vector<std::string> paths;
    std::string provider = "cpu";
    bool has_unknown_option = false;
    for (int index = 1; index < argc; ++index) {
        const std::string argument = argv[index];
        if (argument == "--provider" && index + 1 < argc) provider = argv[++index];
        else if (argument.rfind("--", 0) == 0) has_unknown_option = true;
        else paths.push_back(argument);
    }
    if (has_unknown_option || !providers.count(provider) || paths.size() < 3 || paths.size() > 4) {
        std::cerr << USAGE;
        return 2;
    }
    try {
        fill_input({paths[0], paths[1], paths.size() == 4 ? paths[2] : "", paths.back(), providers.at(provider)});
    } catch (const std::exception& error) {
        std::cerr << "error: " << error.what() << "\n";
        return 2;
    }
}
