// Reading and writing PNG and JPEG files.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

struct Image {
    int width;
    int height;
    int channel_count;
    std::vector<uint8_t> pixels;  // [height, width, channel_count]
};

// Each function throws std::runtime_error, with a message that names the file. Reading applies EXIF orientation.
std::string read_file(const std::string& path);
Image read_rgb(const std::string& path);
// 255 where a PNG is above its background or a JPEG is above half of its contrast, and 0 elsewhere.
Image read_mask(const std::string& path);
void write_png(const std::string& path, const Image& image);
