#include "image_io.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <string_view>

#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_FAILURE_USERMSG
#define STB_IMAGE_IMPLEMENTATION
#include <stb_image.h>
#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb_image_write.h>

using Bytes = std::string_view;

std::string read_file(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    if (!file) throw std::runtime_error("cannot read " + path + ": " + std::strerror(errno));
    std::ostringstream bytes;
    bytes << file.rdbuf();
    return bytes.str();
}

static bool is_jpeg(Bytes file) { return file.substr(0, 2) == "\xff\xd8"; }

// Returns 0 past the end of `bytes`.
static size_t read_integer(Bytes bytes, size_t offset, size_t size, bool is_big_endian = true) {
    size_t value = 0;
    for (size_t index = 0; index < size && offset + size <= bytes.size(); ++index)
        value = value << 8 | uint8_t(bytes[offset + (is_big_endian ? index : size - 1 - index)]);
    return value;
}

// Returns `file` from the start of the TIFF structure in its APP1 segment or eXIf chunk, or nothing.
static Bytes find_exif(Bytes file) {
    if (is_jpeg(file)) {
        for (size_t offset = 2; offset + 10 < file.size() && file[offset] == '\xff';
             offset += 2 + read_integer(file, offset + 2, 2))
            if (file[offset + 1] == '\xe1' && file.substr(offset + 4, 4) == "Exif") return file.substr(offset + 10);
    } else {
        for (size_t offset = 8; offset + 8 < file.size(); offset += 12 + read_integer(file, offset, 4))
            if (file.substr(offset + 4, 4) == "eXIf") return file.substr(offset + 8);
    }
    return {};
}

static size_t read_orientation(Bytes exif) {
    const bool is_big_endian = exif.substr(0, 2) == "MM";
    const auto read = [&](size_t offset, size_t size) { return read_integer(exif, offset, size, is_big_endian); };
    const size_t directory = read(4, 4);
    for (size_t index = 0, entry = directory + 2; index < read(directory, 2); ++index, entry += 12)
        if (read(entry, 2) == 0x0112) return read(entry + 8, 2);
    return 1;
}

// Returns the pixels as a viewer shows them.
static Image decode_image(Bytes file, const std::string& path, int channel_count) {
    int width, height;
    const auto bytes = reinterpret_cast<const uint8_t*>(file.data());
    const std::unique_ptr<uint8_t, void (*)(void*)> data(
        stbi_load_from_memory(bytes, int(file.size()), &width, &height, nullptr, channel_count), stbi_image_free);
    if (!data) throw std::runtime_error("cannot read " + path + " as PNG or JPEG: " + stbi_failure_reason());

    const size_t orientation = read_orientation(find_exif(file));
    const bool flips_x = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
    const bool flips_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    const bool transposes = orientation >= 5 && orientation <= 8;
    Image image{transposes ? height : width, transposes ? width : height, channel_count,
                std::vector<uint8_t>(size_t(width) * height * channel_count)};
    for (int y = 0; y < height; ++y)
        for (int x = 0; x < width; ++x) {
            const size_t source = size_t(flips_y ? height - 1 - y : y) * width + (flips_x ? width - 1 - x : x);
            const size_t target = transposes ? size_t(x) * height + y : size_t(y) * width + x;
            std::copy_n(data.get() + source * channel_count, channel_count, &image.pixels[target * channel_count]);
        }
    return image;
}

Image read_rgb(const std::string& path) { return decode_image(read_file(path), path, 3); }

Image read_mask(const std::string& path) {
    const std::string file = read_file(path);
    const Image rgba = decode_image(file, path, 4);
    Image mask{rgba.width, rgba.height, 1, {}};
    for (auto pixel = rgba.pixels.begin(); pixel != rgba.pixels.end(); pixel += 4) {
        if (pixel[3] != 255)
            throw std::runtime_error(path + " has transparency: draw the hole in white on opaque black");
        mask.pixels.push_back(*std::max_element(pixel, pixel + 3));
    }
    const auto [low, high] = std::minmax_element(mask.pixels.begin(), mask.pixels.end());
    if (*low == *high)
        throw std::runtime_error(path + (*high ? " is all hole" : " has no hole") + ": draw it in white on black");
    const int threshold = is_jpeg(file) ? (*low + *high) / 2 : *low;  // a JPEG's low levels are ringing
    for (uint8_t& level : mask.pixels) level = level > threshold ? 255 : 0;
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
