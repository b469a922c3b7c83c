// PNG and JPEG files. A program that has its frames in memory does not need this part.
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

// Each function throws std::runtime_error, with a message that names the file.
Image read_rgb(const std::string& path);
Image read_mask(const std::string& path);  // 255 where the file's grey level is at least 128, and 0 elsewhere
void write_png(const std::string& path, const Image& image);
