// Fills the hole in one frame. The graph does all the image processing, so the buffers are plain uint8 pixels.
#include <onnxruntime_cxx_api.h>

#include <filesystem>
#include <iostream>
#include <stdexcept>

#include "image_io.h"

namespace fs = std::filesystem;

static std::string format_size(int64_t width, int64_t height) {
    return std::to_string(width) + "x" + std::to_string(height);
}

// Returns a [1, H, W, C] tensor that shares the memory of `image`.
static Ort::Value wrap_image(Image& image) {
    const int64_t shape[] = {1, image.height, image.width, image.channel_count};
    const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    return Ort::Value::CreateTensor<uint8_t>(memory, image.pixels.data(), image.pixels.size(), shape, 4);
}

// `image` is RGB, and `mask` is non-zero in the hole. Create the session once, and call this for each frame.
static Image fill_hole(Ort::Session& session, Image& image, Image& mask) {
    const char* input_names[] = {"image", "mask"};
    const char* output_name = "output";
    Image output{image.width, image.height, 3, std::vector<uint8_t>(image.pixels.size())};
    const Ort::Value input_tensors[] = {wrap_image(image), wrap_image(mask)};
    Ort::Value output_tensor = wrap_image(output);
    session.Run(Ort::RunOptions{nullptr}, input_names, input_tensors, 2, &output_name, &output_tensor, 1);
    return output;
}

static void fill_file(const fs::path& model_path, const std::string& image_path, const std::string& mask_path,
                      const std::string& output_path) {
    if (fs::path(output_path).extension() != ".png") throw std::runtime_error(output_path + " must end in .png");
    Image image = read_rgb(image_path), mask = read_mask(mask_path);
    if (fs::exists(output_path) && (fs::equivalent(output_path, image_path) || fs::equivalent(output_path, mask_path)))
        throw std::runtime_error(output_path + " is an input: name another output");
    const std::string size = format_size(image.width, image.height), mask_size = format_size(mask.width, mask.height);
    if (mask_size != size)
        throw std::runtime_error(mask_path + " is " + mask_size + ", but " + image_path + " is " + size);

    Ort::Env environment(ORT_LOGGING_LEVEL_ERROR, "inpaint");
    environment.DisableTelemetryEvents();
    Ort::Session session(environment, model_path.c_str(), Ort::SessionOptions{});
    const auto shape = session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
    if (shape.size() != 4 || shape[1] < 0 || shape[2] < 0)
        throw std::runtime_error(model_path.string() + " is not a frame graph: name the package's model.onnx");
    if (const std::string frame_size = format_size(shape[2], shape[1]); frame_size != size)
        throw std::runtime_error(image_path + " is " + size + ", but " + model_path.string() + " takes " + frame_size +
                                 ": resize it, or run inpaintrt package with --frame " + size);
    write_png(output_path, fill_hole(session, image, mask));
}

int main(int argc, char** argv) {
    if (argc != 5) {
        std::cerr << "usage: inpaint MODEL.onnx IMAGE MASK OUTPUT.png\n";
        return 2;
    }
    try {
        fill_file(argv[1], argv[2], argv[3], argv[4]);
    } catch (const std::exception& error) {
        std::cerr << "error: " << error.what() << "\n";
        return 2;
    }
}
