#include "image_io.h"

#include <cerrno>
#include <cstring>
#include <fstream>
#include <memory>
#include <stdexcept>

#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_FAILURE_USERMSG
#define STB_IMAGE_IMPLEMENTATION
#include <stb_image.h>
#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb_image_write.h>

static Image read_image(const std::string& path, int channel_count) {
    int width, height;
    const std::unique_ptr<uint8_t, void (*)(void*)> data(
        stbi_load(path.c_str(), &width, &height, nullptr, channel_count), stbi_image_free);
    if (!data) throw std::runtime_error("cannot read " + path + " as PNG or JPEG: " + stbi_failure_reason());
    return {width, height, channel_count, {data.get(), data.get() + size_t(width) * height * channel_count}};
}

Image read_rgb(const std::string& path) { return read_image(path, 3); }

Image read_mask(const std::string& path) {
    const Image grey_alpha = read_image(path, 2);
    Image mask{grey_alpha.width, grey_alpha.height, 1, std::vector<uint8_t>(grey_alpha.pixels.size() / 2)};
    size_t hole_area = 0;
    for (size_t index = 0; index < mask.pixels.size(); ++index) {
        if (grey_alpha.pixels[2 * index + 1] != 255)
            throw std::runtime_error(path + " has transparency: draw the hole in white on opaque black");
        const bool is_hole = grey_alpha.pixels[2 * index] >= 128;
        mask.pixels[index] = is_hole ? 255 : 0;
        hole_area += is_hole;
    }
    if (hole_area == 0 || hole_area == mask.pixels.size())
        throw std::runtime_error(path + (hole_area ? " is all hole" : " has no hole") + ": draw it in white on black");
    return mask;
}

void write_png(const std::string& path, const Image& image) {
    std::ofstream file(path, std::ios::binary);
    const auto append = [](void* stream, void* data, int size) {
        static_cast<std::ofstream*>(stream)->write(static_cast<const char*>(data), size);
    };
    const bool is_encoded =
        stbi_write_png_to_func(append, &file, image.width, image.height, image.channel_count, image.pixels.data(), 0);
    file.close();
    if (!is_encoded || !file) throw std::runtime_error("cannot write " + path + ": " + std::strerror(errno));
}
