// Runs a frame, fixed-mask or stream graph with ONNX Runtime. The graph does all the image processing.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

enum class Provider { cpu, cuda, tensorrt };

// What the session's inputs say about the graph.
struct GraphInfo {
    int width = 0;
    int height = 0;
    bool is_nv12 = false;    // otherwise RGB
    bool has_mask = false;   // otherwise the mask is compiled into the graph
    bool has_state = false;  // a stream graph

    size_t get_frame_byte_count() const { return size_t(width) * height * 3 / (is_nv12 ? 2 : 1); }
};

std::string format_size(int width, int height);

// One video's session and state. Calls must not overlap. Errors are thrown as std::exception, with a message.
class Runner {
public:
    Runner(const std::string& model_path, Provider provider);
    ~Runner();

    const GraphInfo& get_info() const;

    // Sets the mask of the following frames: `height` rows of `width` bytes, non-zero in the hole. It is copied.
    void set_mask(const uint8_t* mask);

    // Reads the mask from a PNG or JPEG file. `mask_path` must be empty for a fixed-mask graph, and only for that.
    void load_mask(const std::string& mask_path);

    // Both buffers are in host memory, hold `get_frame_byte_count()` bytes without row padding, and do not overlap.
    void fill_frame(const uint8_t* image, uint8_t* output);

    // Makes the next frame the first of a video.
    void reset_state();

private:
    struct Session;
    std::unique_ptr<Session> session_;
};
